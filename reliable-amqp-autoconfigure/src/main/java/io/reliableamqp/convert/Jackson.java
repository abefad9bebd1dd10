package io.reliableamqp.convert;

import java.io.IOException;
import java.lang.reflect.Type;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConverter;

/** The application's mapper, which is of Jackson 2 on Boot 3 and of Jackson 3 on Boot 4. Its two forms hold no rules. */
interface Jackson {

    byte[] write(Object value) throws IOException;

    /** An item that is written as it would be alone. */
    Object standalone(Object item);

    @Nullable
    Object read(byte[] json, Type type) throws IOException;

    /** With each {@link ValueCheck} around Jackson's deserializers. */
    @Nullable
    Object readChecked(byte[] json, Type type, UnknownFields unknown) throws IOException;

    /** As maps and lists, whatever the mapper says about root names and types. */
    @Nullable
    Object readUntyped(byte[] json) throws IOException;

    /** Null if the exception is unchecked and not Jackson's. */
    @Nullable
    Failure describe(Exception exception);

    /** Null unless the converter is Spring's own for this Jackson. */
    @Nullable
    String defaultCharsetOf(MessageConverter converter);

    static boolean owns(Class<?> type) {
        return type.getName().startsWith("tools.jackson.") || type.getName().startsWith("com.fasterxml.jackson.");
    }

    /**
     * Why a body was not read.
     *
     * @param path empty at the root
     * @param line not positive if unknown
     */
    record Failure(Kind kind, String path, String message, int line) {
        enum Kind {
            DEFINITION,
            LIMIT,
            SYNTAX,
            MISMATCH;

            static Kind of(boolean definition, boolean limit, boolean syntax) {
                return definition ? DEFINITION : limit ? LIMIT : syntax ? SYNTAX : MISMATCH;
            }
        }
    }
}
