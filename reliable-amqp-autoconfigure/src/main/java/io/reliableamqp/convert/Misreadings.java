package io.reliableamqp.convert;

import java.math.BigDecimal;
import java.sql.Time;
import java.text.DateFormat;
import java.text.ParsePosition;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoField;
import java.time.temporal.TemporalAccessor;
import java.util.Calendar;
import java.util.Date;
import java.util.OptionalDouble;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** Compares a value with the text that it was read from. Each method gives the cause and remedy, or null if they agree. */
public final class Misreadings {
    private static final long FIRST_DAY = LocalDate.of(0, 1, 1).toEpochDay();
    private static final long FIRST_DAY_REFUSED = LocalDate.of(10_000, 1, 1).toEpochDay();
    private static final DateTimeFormatter SQL_TIME = DateTimeFormatter.ofPattern("H:m:s");

    private Misreadings() {}

    /** Overflow, as Java's narrowing and parsing leave it. */
    public static @Nullable String ofNumber(String text, Object value) {
        if (value instanceof Byte narrow && narrow < 0 && !text.contains("-")) {
            return text + " would be " + value + ". Declare an int";
        }
        return isInfinite(value) && text.chars().anyMatch(Character::isDigit)
                ? text + " would be infinity. Declare a BigDecimal"
                : null;
    }

    static boolean isInfinite(Object value) {
        return Double.isInfinite(
                value instanceof OptionalDouble optional
                        ? optional.orElse(0)
                        : value instanceof Double || value instanceof Float ? ((Number) value).doubleValue() : 0);
    }

    /** Some languages write the integer 3 as 3.0. */
    static boolean isWhole(BigDecimal number) {
        return number.stripTrailingZeros().scale() <= 0;
    }

    /** For a JSON number. */
    static @Nullable String ofCode(String text, Object value) {
        boolean flag = value instanceof Boolean || value instanceof AtomicBoolean;
        return value instanceof Character || (flag && !text.equals("0") && !text.equals("1"))
                ? "the number " + text + " is no " + value.getClass().getSimpleName() + ". Declare an int"
                : null;
    }

    /** Jackson counts from 1970, so a far year is what becomes of a number in a finer unit, and of 20270304. */
    @SuppressWarnings("JavaUtilDate")
    static @Nullable String ofEpochNumber(String text, Object value) {
        long day;
        if (value instanceof Date || value instanceof Calendar) {
            day = (value instanceof Date date ? date.getTime() : ((Calendar) value).getTimeInMillis()) / 86_400_000;
        } else if (value instanceof Instant instant) {
            day = instant.getEpochSecond() / 86_400;
        } else if (value instanceof TemporalAccessor date && date.isSupported(ChronoField.EPOCH_DAY)) {
            day = date.getLong(ChronoField.EPOCH_DAY);
        } else {
            return null;
        }
        if ((day >= FIRST_DAY && day < FIRST_DAY_REFUSED) || !text.matches("-?\\d[\\d.]*([eE][+-]?\\d+)?")) {
            return null;
        }
        return value instanceof TemporalAccessor
                ? text + " would be " + value + ". For milliseconds, set"
                        + " spring.jackson.datatype.datetime.read-date-timestamps-as-nanoseconds to false"
                        + " (on Boot 3, under spring.jackson.deserialization)"
                : text + " is no date in milliseconds. Declare a long";
    }

    /** For a {@code Date} or a {@code Calendar}. Seconds since 1970, and 20270304, would both give a day early in 1970. */
    static @Nullable String ofMilliseconds(String text) {
        return text.matches("[1-9]\\d{7,9}")
                ? text
                        + " would be read as milliseconds, early in 1970. For seconds declare an Instant, and for milliseconds add @JsonFormat(shape = NUMBER)"
                : null;
    }

    /** A {@code DateFormat} carries month 13 into the next year, and ignores what follows its pattern. */
    static @Nullable String ofDate(String text, DateFormat unshared) {
        unshared.setLenient(false);
        ParsePosition end = new ParsePosition(0);
        // Jackson's own format leaves the position alone.
        return unshared.parse(text, end) == null || (end.getIndex() > 0 && end.getIndex() < text.length())
                ? noSuchDate(text)
                : null;
    }

    /** A pattern makes 28 February of the 30th. */
    static @Nullable String ofDay(String text, DateTimeFormatter pattern) {
        TemporalAccessor written = pattern.parseUnresolved(text, new ParsePosition(0));
        if (written == null || !written.isSupported(ChronoField.DAY_OF_MONTH)) {
            return null;
        }
        // 24:00 is resolved to the next day.
        TemporalAccessor resolved = pattern.parse(text);
        long day = written.getLong(ChronoField.DAY_OF_MONTH);
        return resolved.isSupported(ChronoField.EPOCH_DAY)
                        && day
                                > LocalDate.from(resolved)
                                        .minus(resolved.query(DateTimeFormatter.parsedExcessDays()))
                                        .lengthOfMonth()
                ? noSuchDate(text)
                : null;
    }

    /** {@link Time#valueOf(String)} carries minute 61 into the next hour. */
    static @Nullable String ofSqlTime(String text) {
        try {
            var unused = LocalTime.parse(text, SQL_TIME);
            return null;
        } catch (DateTimeException e) {
            return noSuchDate(text);
        }
    }

    private static String noSuchDate(String text) {
        return "'" + text + "' is no valid date or time in the expected format";
    }
}
