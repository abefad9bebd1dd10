package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.convert.BodyText;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.convert.Misreadings;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Instant;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.util.Calendar;
import java.util.Collection;
import java.util.Date;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.beans.BeanUtils;
import org.springframework.core.ResolvableType;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.format.annotation.DateTimeFormat;
import org.springframework.format.annotation.NumberFormat;
import org.springframework.format.datetime.standard.DateTimeFormatterRegistrar;
import org.springframework.format.support.DefaultFormattingConversionService;
import org.springframework.util.StringUtils;

/**
 * Spring's conversions, except where they change the meaning: they take bytes for a list of numbers, cut 3.7 to an
 * integer of 3, read "1 2" as 12 and 1/2/27 by the JVM's locale, make one value of a list by dropping the rest, and guess
 * what a number counts.
 */
final class ExactConversions extends DefaultFormattingConversionService {

    private static final Set<Class<?>> INTEGERS =
            Set.of(Byte.class, Short.class, Integer.class, Long.class, BigInteger.class);

    ExactConversions() {
        DateTimeFormatterRegistrar dates = new DateTimeFormatterRegistrar();
        dates.setUseIsoFormat(true);
        dates.registerFormatters(this);
    }

    @Override
    public @Nullable Object convert(@Nullable Object source, @Nullable TypeDescriptor from, TypeDescriptor to) {
        // Spring comes back here with the Optional's own type.
        if (to.getType() == Optional.class) {
            return super.convert(source, from, to);
        }
        if (source instanceof byte[] bytes && !Conversion.takesBytes(to.getResolvableType())) {
            String text = BodyText.decode(bytes, UTF_8);
            if (text == null) {
                throw new MessageConversionException(
                        "The bytes are not valid UTF-8, where " + to.getName() + " is declared. Take it as byte[].");
            }
            return convert(text, TypeDescriptor.valueOf(String.class), to);
        }
        if (source instanceof String text
                && !to.getType().isInstance(text)
                && Conversion.takesBytes(to.getResolvableType())) {
            return super.convert(text.getBytes(UTF_8), TypeDescriptor.valueOf(byte[].class), to);
        }
        if (source instanceof Collection<?> items
                && items.size() > 1
                && to.getType() != String.class
                && BeanUtils.isSimpleValueType(to.getType())) {
            throw new MessageConversionException(
                    items.size() + " values do not fit one " + to.getName() + ". Declare a List.");
        }
        boolean formatted = to.hasAnnotation(DateTimeFormat.class);
        if (!formatted) {
            refuseCode(source, to.getObjectType());
        }
        // Spring would call Date's deprecated constructor, which is lenient and knows no ISO 8601.
        if (source instanceof String text && to.getType() == Date.class && !formatted) {
            return convert(convert(text, Instant.class), to);
        }
        Object result = super.convert(source, from, to);
        String overflow = source == null || result == null ? null : Misreadings.ofNumber(source.toString(), result);
        if (overflow != null) {
            throw new MessageConversionException(overflow + ".");
        }
        if (source instanceof String text && !formatted) {
            refuseChangedDate(text.strip(), result);
        }
        if (source instanceof String text
                && result instanceof Number
                && StringUtils.containsWhitespace(text.strip())
                && !to.hasAnnotation(NumberFormat.class)) {
            throw new MessageConversionException("'" + text + "' is not one number. Declare a String.");
        }
        if (source instanceof Number
                && result != null
                && INTEGERS.contains(result.getClass())
                && new BigDecimal(source.toString()).compareTo(new BigDecimal(result.toString())) != 0) {
            throw new MessageConversionException(
                    source + " does not fit " + to.getName() + ". Declare a BigDecimal or double.");
        }
        return result;
    }

    /** A number may count seconds or milliseconds, and an enum's constants from 0 or from 1. */
    private static void refuseCode(@Nullable Object source, Class<?> target) {
        boolean moment = target == Instant.class || target == Calendar.class || Date.class.isAssignableFrom(target);
        if (source instanceof Number
                ? moment || target.isEnum() || target == Character.class
                : moment && source instanceof String text && text.strip().matches("[+-]?\\d+")) {
            throw new MessageConversionException("The number " + source + " could mean more than one "
                    + target.getSimpleName() + ". Declare a long, and convert it in the method.");
        }
    }

    private static void refuseChangedDate(String text, @Nullable Object result) {
        // The types of java.sql carry 30 February into March.
        if (result instanceof Date && !result.toString().startsWith(text.replaceFirst("\\.?0*$", ""))) {
            throw new MessageConversionException("'" + text + "' would be " + result + ". Correct the sender.");
        }
        if ((result instanceof LocalDateTime || result instanceof LocalTime) && text.matches(".*:\\d[\\d.]*[+-].*")) {
            throw new MessageConversionException(
                    "'" + text + "' would lose its offset. Declare an OffsetDateTime or OffsetTime.");
        }
    }

    /** For what was sent. Spring also converts a {@code @Header}'s default value, whose commas do mean a list. */
    static void refuseSplit(@Nullable Object sent, ResolvableType target) {
        if ((target.isArray() || Collection.class.isAssignableFrom(target.toClass()))
                && !Conversion.takesBytes(target)
                && (sent instanceof byte[] bytes ? new String(bytes, UTF_8) : sent) instanceof String text
                && text.contains(",")) {
            throw new MessageConversionException(
                    "Text with commas may be one item or several. Declare a String and split it, or have the sender use an AMQP array.");
        }
    }
}
