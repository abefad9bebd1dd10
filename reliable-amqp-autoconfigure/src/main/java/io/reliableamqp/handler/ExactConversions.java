package io.reliableamqp.handler;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.core.convert.TypeDescriptor;
import org.springframework.format.support.DefaultFormattingConversionService;

/** Spring's conversions, which would cut 3.7 to an integer of 3 where these refuse. */
final class ExactConversions extends DefaultFormattingConversionService {

    private static final Set<Class<?>> INTEGERS =
            Set.of(Byte.class, Short.class, Integer.class, Long.class, BigInteger.class);

    @Override
    public @Nullable Object convert(@Nullable Object source, @Nullable TypeDescriptor from, TypeDescriptor to) {
        Object result = super.convert(source, from, to);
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
