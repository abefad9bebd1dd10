package io.reliableamqp.convert;

import java.time.Instant;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.time.ZonedDateTime;
import java.time.temporal.ChronoField;
import java.time.temporal.TemporalAccessor;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.ValueDeserializerModifier;
import tools.jackson.databind.deser.std.DelegatingDeserializer;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.module.SimpleModule;

/**
 * Refuses a number that gives a date outside the years 0 to 9999. Jackson counts seconds or days from 1970, so that is what
 * becomes of JavaScript's milliseconds, and of 20270304.
 */
final class EpochNumbers extends DelegatingDeserializer {
    private static final Set<Class<?>> DATES =
            Set.of(Instant.class, OffsetDateTime.class, ZonedDateTime.class, LocalDate.class);
    private static final long FIRST_DAY = LocalDate.of(0, 1, 1).toEpochDay();
    private static final long FIRST_DAY_REFUSED = LocalDate.of(10_000, 1, 1).toEpochDay();

    private EpochNumbers(ValueDeserializer<?> jacksons) {
        super(jacksons);
    }

    /** A copy of the application's mapper with this check. */
    static JsonMapper checkedIn(JsonMapper mapper) {
        SimpleModule module = new SimpleModule(EpochNumbers.class.getName());
        module.setDeserializerModifier(new ValueDeserializerModifier() {
            @Override
            public ValueDeserializer<?> modifyDeserializer(
                    DeserializationConfig config, BeanDescription.Supplier type, ValueDeserializer<?> usual) {
                return DATES.contains(type.getBeanClass()) ? new EpochNumbers(usual) : usual;
            }
        });
        return mapper.rebuild().addModule(module).build();
    }

    @Override
    protected ValueDeserializer<?> newDelegatingInstance(ValueDeserializer<?> jacksons) {
        return new EpochNumbers(jacksons);
    }

    @Override
    public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) {
        Object value = super.deserialize(parser, context);
        if (value instanceof TemporalAccessor date
                && (epochDay(date) < FIRST_DAY || epochDay(date) >= FIRST_DAY_REFUSED)
                && isNumber(parser)) {
            return context.reportInputMismatch(
                    this,
                    "%s would be %s. For milliseconds, set"
                            + " spring.jackson.datatype.datetime.read-date-timestamps-as-nanoseconds to false",
                    parser.getString(),
                    value);
        }
        return value;
    }

    private static long epochDay(TemporalAccessor date) {
        return date instanceof Instant instant
                ? instant.getEpochSecond() / 86_400
                : date.getLong(ChronoField.EPOCH_DAY);
    }

    private static boolean isNumber(JsonParser parser) {
        return parser.hasToken(JsonToken.VALUE_NUMBER_INT)
                || parser.hasToken(JsonToken.VALUE_NUMBER_FLOAT)
                || (parser.hasToken(JsonToken.VALUE_STRING)
                        && parser.getString().matches("-?[\\d.]+"));
    }
}
