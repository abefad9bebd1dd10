package io.reliableamqp;

/**
 * Every bean of this type surrounds each attempt of every {@link ReliableListener}; the lowest {@code @Order} is outermost.
 * It runs on the handler's thread, around the conversion, the inbox's transaction and the method.
 */
@FunctionalInterface
public interface ListenerInterceptor {

    /**
     * What it throws fails the attempt, as if the method had thrown it. <b>If it returns without calling
     * {@link ListenerCall#proceed()}, or catches what that throws, it has handled the messages, and they are
     * acknowledged.</b>
     */
    void intercept(ListenerCall call) throws Exception;
}
