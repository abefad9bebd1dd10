package io.reliableamqp.convert;

import java.io.IOException;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.core.ResolvableType;

/** The unknown fields of one body. They are harmless, unless one is a known field in another spelling, or an object has no other. */
final class UnknownFields {
    private final Supplier<Set<Class<?>>> subjects;
    private final List<String> skipped = new ArrayList<>();
    private final Map<String, String> expected = new HashMap<>();
    private final Map<String, Integer> unexcused = new HashMap<>();
    private @Nullable String foreign;

    UnknownFields(Supplier<Set<Class<?>>> subjects) {
        this.subjects = subjects;
    }

    /**
     * The classes that a message is about: the payload's, its type arguments, and what a class with one field holds. Any
     * other object is a detail that the sender named as we do, and of which a reader may want only optional fields.
     */
    static Set<Class<?>> subjectsOf(Type payload) {
        Set<Class<?>> found = new HashSet<>();
        addSubjects(ResolvableType.forType(payload), found, 0);
        return found;
    }

    private static void addSubjects(ResolvableType type, Set<Class<?>> found, int depth) {
        Class<?> raw = type.toClass();
        // A class may hold itself.
        if (raw == Object.class || depth > 8) {
            return;
        }
        found.add(raw);
        addSubjects(type.getComponentType(), found, depth + 1);
        for (ResolvableType each = type; each.toClass() != Object.class; each = each.getSuperType()) {
            for (ResolvableType argument : each.getGenerics()) {
                addSubjects(argument, found, depth + 1);
            }
        }
        List<Field> fields = fieldsOf(raw);
        if (fields.size() == 1) {
            addSubjects(ResolvableType.forField(fields.get(0), type), found, depth + 1);
        }
    }

    private static List<Field> fieldsOf(Class<?> type) {
        return Stream.<Class<?>>iterate(type, Objects::nonNull, Class::getSuperclass)
                .flatMap(each -> Arrays.stream(each.getDeclaredFields()))
                .filter(field -> !Modifier.isStatic(field.getModifiers()))
                .toList();
    }

    /** A field that the class does not know. */
    void add(String name, Class<?> type, FieldNames names) {
        // A class with no fields asks for none. One whose fields Jackson cannot see would get none.
        if (!names.isEmpty() || !fieldsOf(type).isEmpty()) {
            skipped.add(name);
        }
        String known = names.like(name);
        if (known != null) {
            expected.put(name, known);
            unexcused.merge(name, 1, Integer::sum);
        }
    }

    /** Reads an object that has only these fields. An alias, a delegate or {@code ignoreUnknown} may still take them. */
    <E extends Exception> @Nullable Object readStrange(List<String> names, JsonInput<E> input) throws E {
        int before = skipped.size();
        Object value = input.read();
        boolean allSkipped = names.equals(skipped.subList(before, skipped.size()));
        if (foreign == null
                && value != null
                && allSkipped
                && subjects.get().stream().anyMatch(each -> each.isInstance(value))) {
            foreign = value.getClass().getName() + " has none of the body's fields " + names;
        }
        return value;
    }

    void refuseHarmful(Jackson jackson, byte[] body) throws IOException {
        if (!unexcused.isEmpty()) {
            excuseIn(jackson.readUntyped(body));
        }
        if (!unexcused.isEmpty()) {
            String name = unexcused.keySet().iterator().next();
            throw new MessageConversionException("The body has '" + name + "' where '" + expected.get(name)
                    + "' is expected. Give the field a @JsonAlias, or set spring.jackson.property-naming-strategy"
                    + " or spring.jackson.mapper.accept-case-insensitive-properties. If it is another field, name"
                    + " it in @JsonIgnoreProperties.");
        }
        if (foreign != null) {
            throw new MessageConversionException(foreign + ". If the body is an envelope, declare a type for the"
                    + " envelope; if it is another kind of message, give it its own method. To accept it as it is, mark"
                    + " the class, or the field that holds it, with @JsonIgnoreProperties(ignoreUnknown = true).");
        }
    }

    /** Nothing is lost where an object has both spellings. */
    private void excuseIn(@Nullable Object value) {
        if (value instanceof Map<?, ?> fields) {
            for (Object name : fields.keySet()) {
                String known = expected.get(name.toString());
                if (known != null && fields.containsKey(known)) {
                    unexcused.computeIfPresent(name.toString(), (same, count) -> count == 1 ? null : count - 1);
                }
            }
            fields.values().forEach(this::excuseIn);
        } else if (value instanceof List<?> items) {
            items.forEach(this::excuseIn);
        }
    }
}
