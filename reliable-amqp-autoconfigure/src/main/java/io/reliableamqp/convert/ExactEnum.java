package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.databind.BeanProperty;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.std.DelegatingDeserializer;
import tools.jackson.databind.exc.InvalidFormatException;

/** Jackson's switch against numbers for enums also refuses them where a {@code @JsonFormat} asks for the ordinal. */
final class ExactEnum extends DelegatingDeserializer {
    private final boolean byOrdinal;

    ExactEnum(ValueDeserializer<?> jacksons, boolean byOrdinal) {
        super(jacksons);
        this.byOrdinal = byOrdinal;
    }

    static boolean asksForOrdinal(JsonFormat.@Nullable Value format) {
        return format != null && format.getShape().isNumeric();
    }

    @Override
    protected ValueDeserializer<?> newDelegatingInstance(ValueDeserializer<?> jacksons) {
        return new ExactEnum(jacksons, byOrdinal);
    }

    @Override
    public ValueDeserializer<?> createContextual(DeserializationContext context, @Nullable BeanProperty property) {
        return new ExactEnum(
                super.createContextual(context, property).getDelegatee(),
                byOrdinal || asksForOrdinal(findFormatOverrides(context, property, handledType())));
    }

    @Override
    public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) {
        try {
            return super.deserialize(parser, context);
        } catch (InvalidFormatException e) {
            Object[] constants = handledType().getEnumConstants();
            int ordinal = parser.hasToken(JsonToken.VALUE_NUMBER_INT) ? parser.getIntValue() : -1;
            if (ordinal < 0 || ordinal >= constants.length) {
                throw e;
            }
            return byOrdinal
                    ? constants[ordinal]
                    : context.reportInputMismatch(
                            this,
                            "the number %d is no name or @JsonValue of %s. If it is the ordinal, add"
                                    + " @JsonFormat(shape = NUMBER)",
                            ordinal,
                            handledType().getName());
        }
    }
}
