package io.reliableamqp.convert;

import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.util.JsonParserDelegate;
import tools.jackson.databind.exc.MismatchedInputException;

/** A parser that takes 3.0 for the integer 3, as some languages write it, and does not take 1e400 for infinity. */
class ExactNumbers extends JsonParserDelegate {

    ExactNumbers(JsonParser parser) {
        super(parser);
    }

    /** Jackson reads from a parser of its own what it had to buffer, such as the fields before a type's name. */
    static JsonParser around(JsonParser parser) {
        return parser instanceof ExactNumbers ? parser : new ExactNumbers(parser);
    }

    @Override
    public boolean isExpectedNumberIntToken() {
        return super.isExpectedNumberIntToken()
                || (hasToken(JsonToken.VALUE_NUMBER_FLOAT)
                        && getDecimalValue().stripTrailingZeros().scale() <= 0);
    }

    @Override
    public double getDoubleValue() {
        double value = super.getDoubleValue();
        refuseOverflow(Double.isInfinite(value));
        return value;
    }

    @Override
    public float getFloatValue() {
        float value = super.getFloatValue();
        refuseOverflow(Float.isInfinite(value));
        return value;
    }

    @Override
    public Number getNumberValue() {
        Number value = super.getNumberValue();
        refuseOverflow(value instanceof Double real && real.isInfinite());
        return value;
    }

    private void refuseOverflow(boolean infinite) {
        String problem = infinite ? Misreadings.ofNumber(getString(), Double.POSITIVE_INFINITY) : null;
        if (problem != null) {
            throw MismatchedInputException.from(this, Number.class, problem);
        }
    }
}
