package io.reliableamqp.convert;

import io.reliableamqp.convert.JsonInput.Token;
import org.jspecify.annotations.Nullable;

/** Jackson's switch against numbers for enums also refuses them where a {@code @JsonFormat} asks for the ordinal. */
record ExactEnum(Class<?> type, boolean byOrdinal) implements ValueCheck {

    @Override
    public <E extends Exception> @Nullable Object read(JsonInput<E> input) throws E {
        try {
            return input.read();
        } catch (Exception e) {
            Object[] constants = type.getEnumConstants();
            int ordinal = input.token() == Token.INTEGER && input.text().matches("\\d{1,9}")
                    ? Integer.parseInt(input.text())
                    : constants.length;
            if (ordinal >= constants.length) {
                throw e;
            }
            if (byOrdinal) {
                return constants[ordinal];
            }
            throw input.mismatch("the number " + ordinal + " is no name or @JsonValue of " + type.getName()
                    + ". If it is the ordinal, add @JsonFormat(shape = NUMBER)");
        }
    }
}
