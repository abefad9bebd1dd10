package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import java.util.HexFormat;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.Expression;
import org.springframework.expression.ParseException;
import org.springframework.expression.PropertyAccessor;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.DataBindingPropertyAccessor;
import org.springframework.expression.spel.support.MapAccessor;
import org.springframework.expression.spel.support.SimpleEvaluationContext;
import org.springframework.util.ObjectUtils;

/** A SpEL expression over {@code payload} and {@code headers} that gives a message's key. */
final class KeyExpression {

    private static final EvaluationContext CONTEXT = SimpleEvaluationContext.forPropertyAccessors(
                    new RootAccessor(), new MapAccessor(false), DataBindingPropertyAccessor.forReadOnlyAccess())
            .withInstanceMethods()
            .build();

    private final String attribute;
    private final Expression expression;

    KeyExpression(String listenerId, String attribute, String text) {
        this.attribute = attribute;
        try {
            this.expression = new SpelExpressionParser().parseExpression(text);
        } catch (ParseException e) {
            throw ListenerSettings.refusal(
                    listenerId,
                    attribute + " \"" + text + "\", which is not SpEL: " + e.getSimpleMessage(),
                    "Write it like payload.customerId or headers['tenant'].");
        }
    }

    String keyOf(Invocation message) {
        Object key = expression.getValue(CONTEXT, message);
        if (key == null || "".equals(key)) {
            throw new MessageConversionException("The message has no key: " + attribute + " \""
                    + expression.getExpressionString() + "\" gave nothing");
        }
        // An Integer from one producer and a Long from another are the same key.
        return key instanceof byte[] bytes
                ? HexFormat.of().formatHex(bytes)
                : key.getClass().isArray() ? ObjectUtils.nullSafeToString(key) : key.toString();
    }

    private static final class RootAccessor implements PropertyAccessor {

        @Override
        public Class<?>[] getSpecificTargetClasses() {
            return new Class<?>[] {Invocation.class};
        }

        @Override
        public boolean canRead(EvaluationContext context, @Nullable Object target, String name) {
            return name.equals("payload") || name.equals("headers");
        }

        @Override
        public TypedValue read(EvaluationContext context, @Nullable Object target, String name) {
            Invocation message = (Invocation) requireNonNull(target);
            return new TypedValue(name.equals("payload") ? message.payload() : message.headers());
        }

        @Override
        public boolean canWrite(EvaluationContext context, @Nullable Object target, String name) {
            return false;
        }

        @Override
        public void write(EvaluationContext context, @Nullable Object target, String name, @Nullable Object value)
                throws AccessException {
            throw new AccessException("A message is read-only");
        }
    }
}
