package io.reliableamqp.convert;

import java.io.IOException;
import java.lang.reflect.Type;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.core.ResolvableType;
import org.springframework.util.ConcurrentLruCache;

/** Reads JSON as the application's mapper does, and refuses what that would misread in silence. */
final class ExactJson {

    private final ConcurrentLruCache<Type, Set<Class<?>>> subjects =
            new ConcurrentLruCache<>(256, UnknownFields::subjectsOf);

    @Nullable
    Object read(Jackson jackson, byte[] body, Type type) throws IOException {
        refuseEncodedTwice(body, type);
        UnknownFields unknown = new UnknownFields(() -> subjects.get(type));
        Object value = jackson.readChecked(body, type, unknown);
        unknown.refuseHarmful(jackson, body);
        return value;
    }

    /** Jackson gives a string to any constructor that takes one. */
    private static void refuseEncodedTwice(byte[] body, Type type) {
        if (body.length <= 3 || body[0] != '"' || body[1] != '{' || body[body.length - 2] != '}') {
            return;
        }
        Class<?> declared = ResolvableType.forType(type).toClass();
        if (declared != Object.class && !CharSequence.class.isAssignableFrom(declared) && !Jackson.owns(declared)) {
            throw new MessageConversionException("The body is a JSON string that holds JSON, where "
                    + declared.getName() + " is declared. Have the sender encode it once.");
        }
    }
}
