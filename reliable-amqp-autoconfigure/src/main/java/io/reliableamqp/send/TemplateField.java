package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Field;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.util.ReflectionUtils;

/** A part of {@code RabbitTemplate} that it offers no way to read. */
record TemplateField(Field field) {

    static TemplateField named(String name) {
        Field field = requireNonNull(ReflectionUtils.findField(RabbitTemplate.class, name), name);
        ReflectionUtils.makeAccessible(field);
        return new TemplateField(field);
    }

    @Nullable
    Object of(Object template) {
        return ReflectionUtils.getField(field, template);
    }

    void clear(Object template) {
        ReflectionUtils.setField(field, template, null);
    }
}
