package io.reliableamqp.convert;

import com.fasterxml.jackson.core.JsonTokenId;
import java.text.DateFormat;
import java.util.Locale;
import java.util.TimeZone;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** The value that one of Jackson's deserializers is about to read. Jackson 2 throws checked exceptions, and 3 does not. */
interface JsonInput<E extends Exception> {

    Token token();

    /** The token as it was written, or the field's name. */
    String text() throws E;

    void next() throws E;

    /** Moves past a field and its value, and remembers them. */
    void skipField() throws E;

    /** Goes back to the start of the object whose fields were skipped. */
    void rewind() throws E;

    /** Lets Jackson's deserializer read the value. */
    @Nullable
    Object read() throws E;

    /** Reads a primitive array, and first gives each doubtful item to the deserializer of the item's type. */
    @Nullable
    Object readItems(Predicate<Token> doubtful) throws E;

    /** Jackson's exception, to which it adds the value's path. */
    E mismatch(String problem);

    Dates dates();

    @Nullable
    UnknownFields unknownFields();

    /** The mapper's defaults. The format is shared. */
    record Dates(Locale locale, TimeZone zone, DateFormat format) {}

    enum Token {
        START_OBJECT,
        END_OBJECT,
        NAME,
        STRING,
        INTEGER,
        FRACTION,
        OTHER;

        /** Both Jacksons give a token the same id, and the compiler copies these constants. */
        static Token of(int id) {
            return switch (id) {
                case JsonTokenId.ID_START_OBJECT -> START_OBJECT;
                case JsonTokenId.ID_END_OBJECT -> END_OBJECT;
                case JsonTokenId.ID_FIELD_NAME -> NAME;
                case JsonTokenId.ID_STRING -> STRING;
                case JsonTokenId.ID_NUMBER_INT -> INTEGER;
                case JsonTokenId.ID_NUMBER_FLOAT -> FRACTION;
                default -> OTHER;
            };
        }

        boolean isNumber() {
            return this == INTEGER || this == FRACTION;
        }
    }
}
