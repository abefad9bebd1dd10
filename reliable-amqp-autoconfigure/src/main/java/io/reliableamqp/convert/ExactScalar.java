package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import io.reliableamqp.convert.JsonInput.Dates;
import io.reliableamqp.convert.JsonInput.Token;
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

/** Lets Jackson read a number, flag or date, and refuses the result if it is one of the {@link Misreadings}. */
record ExactScalar(Class<?> type, JsonFormat.Value format) implements ValueCheck {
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

    /** A deserializer of the application's own decides for itself what a value means. */
    static boolean checks(Class<?> type, Object deserializer) {
        return Jackson.owns(deserializer.getClass()) && covers(type);
    }

    static boolean covers(Class<?> type) {
        return TYPES.contains(ClassUtils.resolvePrimitiveIfNecessary(type))
                || (Date.class.isAssignableFrom(type) && type.getName().startsWith("java."));
    }

    static @Nullable String problemOfKey(String text, @Nullable Object key, Dates defaults) {
        return key == null ? null : problem(text, false, key, JsonFormat.Value.empty(), defaults);
    }

    @Override
    public <E extends Exception> @Nullable Object read(JsonInput<E> input) throws E {
        if (type.isArray()) {
            // Jackson reads the items of a primitive array without their deserializer.
            return input.readItems(item -> item == Token.STRING || (type == boolean[].class && item == Token.INTEGER));
        }
        Object value = input.read();
        Token token = input.token();
        boolean ordinary = token == Token.FRACTION && value instanceof Number && !Misreadings.isInfinite(value);
        if (value == null || ordinary || !(token.isNumber() || token == Token.STRING)) {
            return value;
        }
        String problem = problem(input.text().trim(), token.isNumber(), value, format, input.dates());
        if (problem != null) {
            throw input.mismatch(problem);
        }
        return value;
    }

    private static @Nullable String problem(
            String text, boolean number, Object value, JsonFormat.Value format, Dates defaults) {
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
        Locale locale = format.hasLocale() ? format.getLocale() : defaults.locale();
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
                : (DateFormat) defaults.format().clone();
        dates.setTimeZone(format.hasTimeZone() ? format.getTimeZone() : defaults.zone());
        return Misreadings.ofDate(text, dates);
    }
}
