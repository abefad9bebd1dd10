package io.reliableamqp.handler;

import io.reliableamqp.ReliableListeners;
import java.lang.reflect.Method;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;

/** Gives a registered lambda a method, whose parameter has the type that it was registered with. */
public record LambdaHandler<T>(
        ParameterizedTypeReference<T> payloadType, ReliableListeners.Handler<? super T> handler) {

    public static final Method METHOD = ClassUtils.getMethod(LambdaHandler.class, "handle", Object.class);

    public void handle(T payload) throws Exception {
        handler.handle(payload);
    }

    ResolvableType type() {
        return ResolvableType.forClassWithGenerics(LambdaHandler.class, ResolvableType.forType(payloadType));
    }
}
