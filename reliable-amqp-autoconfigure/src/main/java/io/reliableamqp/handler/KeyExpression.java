package io.reliableamqp.handler;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.convert.BodyText;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Map;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.ParseException;
import org.springframework.expression.PropertyAccessor;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.ExpressionState;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.OpPlus;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.DataBindingPropertyAccessor;
import org.springframework.expression.spel.support.MapAccessor;
import org.springframework.expression.spel.support.SimpleEvaluationContext;
import org.springframework.util.ObjectUtils;

/** A SpEL expression over {@code payload} and {@code headers} that gives a message's key. */
final class KeyExpression {

    private final EvaluationContext context;
    private final String attribute;
    private final SpelExpression expression;

    KeyExpression(String listenerId, String attribute, String text) {
        this.attribute = attribute;
        // The inbox has stored its keys with bytes in hexadecimal, and must go on finding them.
        RootAccessor root = new RootAccessor(!attribute.equals("idempotentBy"));
        this.context = SimpleEvaluationContext.forPropertyAccessors(
                        root, new MapAccessor(false), DataBindingPropertyAccessor.forReadOnlyAccess())
                .withInstanceMethods()
                .build();
        try {
            this.expression = new SpelExpressionParser().parseRaw(text);
        } catch (ParseException e) {
            throw ListenerSettings.refusal(
                    listenerId,
                    attribute + " \"" + text + "\", which is not SpEL: " + e.getSimpleMessage(),
                    "Write it like payload.customerId or headers['tenant'].");
        }
    }

    String keyOf(Invocation message) {
        Object key = expression.getValue(context, message);
        // SpEL joins a missing part as "null", and the inbox would take different messages for one.
        boolean incomplete = attribute.equals("idempotentBy")
                && key instanceof String text
                && text.contains("null")
                && joinsNull(expression.getAST(), new ExpressionState(context, new TypedValue(message)));
        if (key == null || "".equals(key) || incomplete) {
            throw new MessageConversionException("The message has no key: " + attribute + " \""
                    + expression.getExpressionString() + "\" gave nothing" + (incomplete ? " for a part" : "")
                    + ". Have the sender set it, or give the expression a default with ?:.");
        }
        // An Integer from one producer and a Long from another are the same key.
        return key instanceof byte[] bytes
                ? HexFormat.of().formatHex(bytes)
                : key.getClass().isArray() ? ObjectUtils.nullSafeToString(key) : textOf(key);
    }

    private static boolean joinsNull(SpelNode node, ExpressionState state) {
        return node instanceof OpPlus
                ? IntStream.range(0, node.getChildCount()).anyMatch(i -> joinsNull(node.getChild(i), state))
                : node.getValue(state) == null;
    }

    /**
     * {@code Object}'s text is a hash code. Equal keys may differ in it, and different ones may share it, which does no
     * harm to an order and would lose a message to the inbox.
     */
    private String textOf(Object key) {
        String text = key.toString();
        if (text.startsWith(key.getClass().getName())
                && text.equals(key.getClass().getName() + "@" + Integer.toHexString(key.hashCode()))
                && (attribute.equals("idempotentBy") || key.hashCode() == System.identityHashCode(key))) {
            throw new MessageConversionException("Keys are compared as text, and " + attribute + " \""
                    + expression.getExpressionString() + "\" gave a "
                    + key.getClass().getName()
                    + ", which has no toString. Give it one, or name its field in the expression.");
        }
        return text;
    }

    private record RootAccessor(boolean bytesAsText) implements PropertyAccessor {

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
            return new TypedValue(name.equals("payload") ? message.payload() : headers(message));
        }

        private Map<String, Object> headers(Invocation message) {
            Map<String, Object> sent = message.sentHeaders();
            if (!bytesAsText || sent.values().stream().noneMatch(byte[].class::isInstance)) {
                return sent;
            }
            Map<String, Object> headers = new HashMap<>(sent);
            headers.replaceAll((name, value) ->
                    value instanceof byte[] bytes ? requireNonNullElse(BodyText.decode(bytes, UTF_8), value) : value);
            return headers;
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
