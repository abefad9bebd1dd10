package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.convert.BodyText;
import io.reliableamqp.convert.Conversion;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Collection;
import java.util.Optional;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.beans.BeanUtils;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.format.annotation.NumberFormat;
import org.springframework.format.datetime.standard.DateTimeFormatterRegistrar;
import org.springframework.format.support.DefaultFormattingConversionService;
import org.springframework.util.StringUtils;

/**
 * Spring's conversions, except where they change the meaning: they take bytes for a list of numbers, cut 3.7 to an
 * integer of 3, read "1 2" as 12 and 1/2/27 by the JVM's locale, and make one value of a list by dropping the rest.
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
        Object result = super.convert(source, from, to);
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
}
