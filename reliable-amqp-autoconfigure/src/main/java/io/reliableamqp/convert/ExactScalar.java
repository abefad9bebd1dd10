package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.sql.Time;
import java.text.DateFormat;
import java.text.SimpleDateFormat;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.time.temporal.TemporalAccessor;
import java.util.Calendar;
import java.util.Date;
import java.util.GregorianCalendar;
import java.util.Locale;
import java.util.OptionalDouble;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ClassUtils;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.databind.BeanProperty;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.KeyDeserializer;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.std.DelegatingDeserializer;

/** Lets Jackson read a number, flag or date, and refuses the result if it is one of the {@link Misreadings}. */
final class ExactScalar extends DelegatingDeserializer {
    private static final Set<Class<?>> TYPES = Set.of(
            Boolean.class,
            AtomicBoolean.class,
            Byte.class,
            Character.class,
            Float.class,
            Double.class,
            Number.class,
            OptionalDouble.class,
            Instant.class,
            OffsetDateTime.class,
            ZonedDateTime.class,
            LocalDate.class,
            LocalDateTime.class,
            Calendar.class,
            GregorianCalendar.class,
            boolean[].class,
            float[].class,
            double[].class);

    private final JsonFormat.Value format;

    ExactScalar(ValueDeserializer<?> jacksons, JsonFormat.Value format) {
        super(jacksons);
        this.format = format;
    }

    static boolean checks(Class<?> type) {
        return TYPES.contains(ClassUtils.resolvePrimitiveIfNecessary(type))
                || (Date.class.isAssignableFrom(type) && type.getName().startsWith("java."));
    }

    static KeyDeserializer ofKeys(KeyDeserializer jacksons) {
        return new KeyDeserializer() {
            @Override
            public @Nullable Object deserializeKey(String text, DeserializationContext context) {
                Object key = jacksons.deserializeKey(text, context);
                String problem = key == null ? null : problem(text, false, key, JsonFormat.Value.empty(), context);
                return problem == null ? key : context.reportInputMismatch(Object.class, "%s", problem);
            }
        };
    }

    @Override
    protected ValueDeserializer<?> newDelegatingInstance(ValueDeserializer<?> jacksons) {
        return new ExactScalar(jacksons, format);
    }

    @Override
    public ValueDeserializer<?> createContextual(DeserializationContext context, @Nullable BeanProperty property) {
        return new ExactScalar(
                super.createContextual(context, property).getDelegatee(),
                findFormatOverrides(context, property, handledType()));
    }

    @Override
    public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) {
        if (handledType().isArray()) {
            return super.deserialize(checkingItems(parser, context), context);
        }
        Object value = super.deserialize(parser, context);
        JsonToken token = parser.currentToken();
        boolean ordinary = token == JsonToken.VALUE_NUMBER_FLOAT
                && value instanceof Number number
                && Double.isFinite(number.doubleValue());
        if (value == null || ordinary || !(token.isNumeric() || token == JsonToken.VALUE_STRING)) {
            return value;
        }
        String problem = problem(parser.getString().trim(), token.isNumeric(), value, format, context);
        return problem == null ? value : context.reportInputMismatch(this, "%s", problem);
    }

    /** Jackson reads the items of a primitive array without their deserializer. */
    private JsonParser checkingItems(JsonParser parser, DeserializationContext context) {
        Class<?> item = handledType().getComponentType();
        return new ExactNumbers(parser) {
            @Override
            public JsonToken nextToken() {
                JsonToken token = super.nextToken();
                if (token == JsonToken.VALUE_STRING || (item == boolean.class && token == JsonToken.VALUE_NUMBER_INT)) {
                    context.readValue(parser, item);
                }
                return token;
            }
        };
    }

    private static @Nullable String problem(
            String text, boolean number, Object value, JsonFormat.Value format, DeserializationContext context) {
        boolean oldDate = value instanceof Date || value instanceof Calendar;
        if (!oldDate && !(value instanceof TemporalAccessor)) {
            String code = number ? Misreadings.ofCode(text, value) : null;
            return code != null ? code : Misreadings.ofNumber(text, value);
        }
        String far = Misreadings.ofEpochNumber(text, value);
        if (far == null
                && oldDate
                && (number || !format.hasPattern())
                && !format.getShape().isNumeric()) {
            far = Misreadings.ofMilliseconds(text);
        }
        if (far != null || number || format.isLenient() || text.isEmpty()) {
            return far;
        }
        Locale locale = format.hasLocale() ? format.getLocale() : context.getLocale();
        if (!oldDate) {
            return format.hasPattern()
                    ? Misreadings.ofDay(text, DateTimeFormatter.ofPattern(format.getPattern(), locale))
                    : null;
        }
        if (value instanceof Time) {
            return Misreadings.ofSqlTime(text);
        }
        DateFormat dates = format.hasPattern()
                ? new SimpleDateFormat(format.getPattern(), locale)
                : (DateFormat) context.getConfig().getDateFormat().clone();
        dates.setTimeZone(format.hasTimeZone() ? format.getTimeZone() : context.getTimeZone());
        return Misreadings.ofDate(text, dates);
    }
}
