package io.reliableamqp.listen;

/** Hears of each listener before it starts, and of one that is gone for good. It must not block. */
public interface ListenerChanges {

    default void added(Listener listener) {}

    void removed(Listener listener);
}
