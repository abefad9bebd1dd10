package io.reliableamqp.convert;

import io.reliableamqp.convert.JsonInput.Token;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Tells {@link UnknownFields} of an object that has fields and none that its class knows. Jackson reports only the unknown
 * ones, so this looks ahead as far as the first known one, which is nearly always the first.
 *
 * @param delegating whether the class has a delegating creator, so that its fields are not those of its JSON
 */
record ExactObject(FieldNames known, boolean delegating) implements ValueCheck {

    @Override
    public <E extends Exception> @Nullable Object read(JsonInput<E> input) throws E {
        if (input.token() == Token.START_OBJECT) {
            input.next();
        }
        if (!isAtStrangeField(input)) {
            return input.read();
        }
        List<String> names = new ArrayList<>();
        for (; isAtStrangeField(input); input.skipField()) {
            names.add(input.text());
        }
        UnknownFields unknown = input.token() == Token.END_OBJECT ? input.unknownFields() : null;
        input.rewind();
        return unknown == null ? input.read() : unknown.readStrange(names, input);
    }

    private <E extends Exception> boolean isAtStrangeField(JsonInput<E> input) throws E {
        return input.token() == Token.NAME && (delegating || known.like(input.text()) == null);
    }
}
