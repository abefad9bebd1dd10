package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.support.Headers;
import java.util.Arrays;
import java.util.Collection;
import java.util.HexFormat;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.expression.AccessException;
import org.springframework.expression.EvaluationContext;
import org.springframework.expression.EvaluationException;
import org.springframework.expression.ParseException;
import org.springframework.expression.PropertyAccessor;
import org.springframework.expression.TypedValue;
import org.springframework.expression.spel.ExpressionState;
import org.springframework.expression.spel.SpelNode;
import org.springframework.expression.spel.ast.OpPlus;
import org.springframework.expression.spel.standard.SpelExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.DataBindingPropertyAccessor;
import org.springframework.expression.spel.support.SimpleEvaluationContext;
import org.springframework.util.ObjectUtils;

/** A SpEL expression over {@code payload} and {@code headers} that gives a message's key. */
final class KeyExpression {

    private static final EvaluationContext BYTES_AS_TEXT = contextOf(true);
    private static final EvaluationContext BYTES_AS_SENT = contextOf(false);
    private static final Pattern ARRAY_HASH = Pattern.compile("\\[(?:[BCDFIJSZ]|L[\\w.$]+;)@\\p{XDigit}");

    private final String attribute;
    private final SpelExpression expression;

    KeyExpression(String listenerId, String attribute, String text) {
        this.attribute = attribute;
        try {
            this.expression = new SpelExpressionParser().parseRaw(text);
        } catch (ParseException e) {
            throw ListenerSettings.refusal(
                    listenerId,
                    attribute + " \"" + text + "\", which is not SpEL: " + e.getSimpleMessage(),
                    "Write it like payload.customerId or headers['tenant'].");
        }
    }

    private static EvaluationContext contextOf(boolean bytesAsText) {
        return SimpleEvaluationContext.forPropertyAccessors(
                        new RootAccessor(bytesAsText), DataBindingPropertyAccessor.forReadOnlyAccess())
                .withInstanceMethods()
                .build();
    }

    String keyOf(Invocation message) {
        return keyOf(message, BYTES_AS_TEXT);
    }

    Inbox.Key inboxKeyOf(Invocation message) {
        String key = keyOf(message);
        String former = key;
        if (Headers.of(message.received().properties()).values().stream().anyMatch(byte[].class::isInstance)) {
            try {
                former = keyOf(message, BYTES_AS_SENT);
            } catch (EvaluationException | MessageConversionException e) {
                // The expression needs text, so no such message was ever recorded.
            }
        }
        return new Inbox.Key(key, former.equals(key) ? null : former);
    }

    private String keyOf(Invocation message, EvaluationContext context) {
        Object key;
        try {
            key = expression.getValue(context, message);
        } catch (EvaluationException e) {
            // The expression is not to blame for a body that cannot be read.
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                if (cause instanceof MessageConversionException unreadable) {
                    throw unreadable;
                }
            }
            throw e;
        }
        // SpEL joins a missing part as "null", and the inbox would take different messages for one.
        boolean incomplete = attribute.equals("idempotentBy")
                && (key instanceof Collection<?> parts
                        ? parts.stream().anyMatch(Objects::isNull)
                        : key instanceof String text
                                && text.contains("null")
                                && joinsNull(
                                        expression.getAST(), new ExpressionState(context, new TypedValue(message))));
        if (key == null || "".equals(key) || incomplete) {
            throw new MessageConversionException("The message has no key: " + attribute + " \""
                    + expression.getExpressionString() + "\" gave nothing" + (incomplete ? " for a part" : "")
                    + ". Have the sender set it, or give the expression a default with ?:.");
        }
        // An Integer from one producer and a Long from another are the same key.
        return key instanceof String text ? text : textOf(key);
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
        if (key instanceof byte[] bytes) {
            return HexFormat.of().formatHex(bytes);
        }
        if (key instanceof Object[] parts) {
            return ObjectUtils.nullSafeToString(
                    Arrays.stream(parts).map(this::textOfPart).toArray());
        }
        if (key instanceof Collection<?> parts) {
            return parts.stream().map(this::textOfPart).toList().toString();
        }
        String text = key.getClass().isArray() ? ObjectUtils.nullSafeToString(key) : key.toString();
        if (!(key instanceof String) && ARRAY_HASH.matcher(text).find()) {
            throw withoutText(key, "whose text has an array's hash code. Name its fields in the expression.");
        }
        if (text.startsWith(key.getClass().getName())
                && text.equals(key.getClass().getName() + "@" + Integer.toHexString(key.hashCode()))
                && (attribute.equals("idempotentBy") || key.hashCode() == System.identityHashCode(key))) {
            throw withoutText(key, "which has no toString. Give it one, or name its field in the expression.");
        }
        return text;
    }

    private String textOfPart(@Nullable Object part) {
        return part == null ? "null" : textOf(part);
    }

    private MessageConversionException withoutText(Object key, String why) {
        return new MessageConversionException(
                "Keys are compared as text, and " + attribute + " \"" + expression.getExpressionString() + "\" gave a "
                        + key.getClass().getName() + ", " + why);
    }

    /** Reads the message's two parts, and a map's entries: Spring 6 and 7 share no accessor for those. */
    private record RootAccessor(boolean bytesAsText) implements PropertyAccessor {

        @Override
        public Class<?>[] getSpecificTargetClasses() {
            return new Class<?>[] {Invocation.class, Map.class};
        }

        @Override
        public boolean canRead(EvaluationContext context, @Nullable Object target, String name) {
            return target instanceof Map<?, ?> map
                    ? map.containsKey(name)
                    : name.equals("payload") || name.equals("headers");
        }

        @Override
        public TypedValue read(EvaluationContext context, @Nullable Object target, String name) {
            if (target instanceof Map<?, ?> map) {
                return new TypedValue(map.get(name));
            }
            Invocation message = (Invocation) requireNonNull(target);
            return new TypedValue(name.equals("payload") ? message.payload() : headers(message));
        }

        private Map<?, ?> headers(Invocation message) {
            Map<String, Object> sent = message.sentHeaders();
            return bytesAsText ? HeaderValues.withText(sent) : sent;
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
