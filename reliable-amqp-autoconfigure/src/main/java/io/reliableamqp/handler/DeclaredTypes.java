package io.reliableamqp.handler;

import java.lang.reflect.GenericArrayType;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.Arrays;
import org.springframework.core.ResolvableType;

/** A converter is given a bare {@link Type}, and so cannot find out what the T of a method in {@code Base<T>} is. */
final class DeclaredTypes {
    private DeclaredTypes() {}

    /** The same type, with no variable left in its {@code getType()}. */
    static ResolvableType resolve(ResolvableType type) {
        return resolve(type, 0);
    }

    private static ResolvableType resolve(ResolvableType type, int nesting) {
        if (isConcrete(type.getType())) {
            return type;
        }
        // A bound such as T extends Comparable<T> has no end.
        if (!type.hasGenerics() || type.isArray() || nesting == 8) {
            return ResolvableType.forClass(type.toClass());
        }
        return ResolvableType.forClassWithGenerics(
                type.toClass(),
                Arrays.stream(type.getGenerics())
                        .map(argument -> resolve(argument, nesting + 1))
                        .toArray(ResolvableType[]::new));
    }

    private static boolean isConcrete(Type type) {
        if (type instanceof ParameterizedType generic) {
            return Arrays.stream(generic.getActualTypeArguments()).allMatch(DeclaredTypes::isConcrete);
        }
        return type instanceof GenericArrayType array
                ? isConcrete(array.getGenericComponentType())
                : type instanceof Class;
    }
}
