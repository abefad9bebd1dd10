package io.reliableamqp.convert;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.util.JsonParserSequence;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.ValueInstantiator;
import tools.jackson.databind.deser.std.DelegatingDeserializer;
import tools.jackson.databind.util.NameTransformer;
import tools.jackson.databind.util.TokenBuffer;

/**
 * Tells {@link UnknownFields} of an object that has fields and none that its class knows. Jackson reports only the unknown
 * ones, so this looks ahead as far as the first known one, which is nearly always the first.
 */
final class ExactObject extends DelegatingDeserializer {
    private final FieldNames known;
    private final boolean delegating;

    ExactObject(ValueDeserializer<?> jacksons) {
        super(jacksons);
        this.known = new FieldNames(jacksons);
        // The fields of a class with a delegating creator are not those of its JSON.
        this.delegating = jacksons instanceof ValueInstantiator.Gettable bean
                && bean.getValueInstantiator().canCreateUsingDelegate();
    }

    @Override
    protected ValueDeserializer<?> newDelegatingInstance(ValueDeserializer<?> jacksons) {
        return new ExactObject(jacksons);
    }

    /** An unwrapped value is offered all the fields that its owner does not know. */
    @Override
    @SuppressWarnings("unchecked")
    public ValueDeserializer<Object> unwrappingDeserializer(DeserializationContext context, NameTransformer names) {
        ValueDeserializer<?> unwrapping = _delegatee.unwrappingDeserializer(context, names);
        return unwrapping == _delegatee ? this : (ValueDeserializer<Object>) unwrapping;
    }

    @Override
    public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) {
        if (parser.isExpectedStartObjectToken()) {
            parser.nextToken();
        }
        if (!isAtStrangeField(parser)) {
            return super.deserialize(ExactNumbers.around(parser), context);
        }
        List<String> names = new ArrayList<>();
        TokenBuffer passed = context.bufferForInputBuffering(parser);
        passed.writeStartObject();
        for (; isAtStrangeField(parser); parser.nextToken()) {
            names.add(parser.currentName());
            passed.copyCurrentStructure(parser);
        }
        boolean noneKnown = parser.hasToken(JsonToken.END_OBJECT);
        passed.copyCurrentEvent(parser);
        JsonParser again = JsonParserSequence.createFlattened(false, passed.asParser(context, parser), parser);
        again.nextToken();
        Supplier<@Nullable Object> reading = () -> super.deserialize(new ExactNumbers(again), context);
        return noneKnown && context.getAttribute(UnknownFields.class) instanceof UnknownFields unknown
                ? unknown.readStrange(names, reading)
                : reading.get();
    }

    private boolean isAtStrangeField(JsonParser parser) {
        return parser.hasToken(JsonToken.PROPERTY_NAME) && (delegating || known.like(parser.currentName()) == null);
    }
}
