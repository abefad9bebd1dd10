package io.reliableamqp;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.springframework.aot.hint.annotation.Reflective;
import org.springframework.messaging.handler.annotation.MessageMappingReflectiveProcessor;

/**
 * One of the methods among which a class-level {@link ReliableListener} divides its messages. With no attribute, it takes
 * the messages whose {@link #type()} is the name of its payload's class, simple or full. With both {@link #routingKeys()}
 * and {@link #type()}, both must match. A message that no method takes, or that two take, is parked as unreadable.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
@Reflective(MessageMappingReflectiveProcessor.class)
public @interface ReliableHandler {

    /** Topic patterns for the key that a message was first sent with. Each is bound to the listener's exchange, if any. */
    String[] routingKeys() default {};

    /** Values of the AMQP {@code type} property or of the {@code __TypeId__} header. No class is loaded by such a name. */
    String[] type() default {};

    /** Takes the messages that no other method takes. */
    boolean isDefault() default false;
}
