package io.reliableamqp.handler;

import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.beans.BeanUtils;
import org.springframework.beans.factory.config.BeanExpressionContext;
import org.springframework.beans.factory.config.BeanExpressionResolver;
import org.springframework.beans.factory.config.ConfigurableBeanFactory;
import org.springframework.expression.Expression;
import org.springframework.expression.ParserContext;
import org.springframework.expression.common.CompositeStringExpression;
import org.springframework.expression.common.LiteralExpression;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/**
 * Resolves the placeholders and expressions in an annotation's attribute. Spring's own string resolver would take any
 * object's {@code toString()} for a name.
 */
public final class NameResolver {

    /** What an attribute names. A list is one even if it has a single name. */
    public record Names(List<String> all, boolean isList) {}

    private final ConfigurableBeanFactory beans;
    private final String place;

    /** Its errors name the annotation by that place. */
    public NameResolver(ConfigurableBeanFactory beans, String place) {
        this.beans = beans;
        this.place = place;
    }

    /** Empty if the expression gives null, as {@code ${key:#{null}}} does for an attribute that is left out. */
    public String one(String attribute, String text) {
        Object value = evaluate(attribute, text);
        if (elementsOf(value) != null) {
            throw refusal(attribute, text, "gives a list, and the attribute takes one name");
        }
        return value == null ? "" : nameOf(value, attribute, text);
    }

    public Names some(String attribute, String text) {
        Object value = evaluate(attribute, text);
        Collection<?> elements = elementsOf(value);
        if (elements == null) {
            return new Names(List.of(nameOf(value, attribute, text)), false);
        }
        if (elements.isEmpty()) {
            throw refusal(attribute, text, "gives no name");
        }
        return new Names(
                elements.stream()
                        .map(each -> nameOf(each instanceof String name ? name.strip() : each, attribute, text))
                        .toList(),
                true);
    }

    public List<String> all(String attribute, String[] texts) {
        List<String> names = new ArrayList<>();
        Arrays.stream(texts).forEach(text -> names.addAll(some(attribute, text).all()));
        return List.copyOf(names);
    }

    private static @Nullable Collection<?> elementsOf(@Nullable Object value) {
        return value instanceof Object[] array ? Arrays.asList(array) : value instanceof Collection<?> all ? all : null;
    }

    private String nameOf(@Nullable Object value, String attribute, String text) {
        if (value instanceof Queue queue && !attribute.equals("exchange")) {
            return queue.getName();
        }
        if (value instanceof Exchange exchange && attribute.equals("exchange")) {
            return exchange.getName();
        }
        if (value instanceof CharSequence
                || (attribute.equals("retryDelays") && (value instanceof Duration || value instanceof Number))) {
            return value.toString();
        }
        throw refusal(attribute, text, "gives " + describe(value));
    }

    private @Nullable Object evaluate(String attribute, String text) {
        String resolved = Objects.toString(beans.resolveEmbeddedValue(text), "");
        if (resolved.contains("${")) {
            throw new SetupException(
                    "Impossible value '" + Text.oneLine(text) + "' for " + place + ".",
                    "Define the property that the placeholder names.");
        }
        if (!resolved.contains("#{")
                || !(new SpelExpressionParser().parseExpression(resolved, ParserContext.TEMPLATE_EXPRESSION)
                        instanceof CompositeStringExpression composite)) {
            return valueOf(resolved);
        }
        StringBuilder name = new StringBuilder();
        for (Expression part : composite.getExpressions()) {
            String source = part.getExpressionString();
            Object value = part instanceof LiteralExpression ? source : valueOf("#{" + source + "}");
            value = value instanceof Queue queue
                    ? queue.getName()
                    : value instanceof Exchange exchange ? exchange.getName() : value;
            if (value == null || !BeanUtils.isSimpleValueType(value.getClass())) {
                throw refusal(attribute, text, "has " + describe(value) + ", which cannot be part of a name");
            }
            name.append(value);
        }
        return name.toString();
    }

    private @Nullable Object valueOf(String expression) {
        BeanExpressionResolver resolver = beans.getBeanExpressionResolver();
        return resolver == null ? expression : resolver.evaluate(expression, new BeanExpressionContext(beans, null));
    }

    private static String describe(@Nullable Object value) {
        return value == null ? "null" : "a " + value.getClass().getTypeName();
    }

    private SetupException refusal(String attribute, String text, String problem) {
        return new SetupException(
                attribute + " = \"" + Text.oneLine(text) + "\" in " + place + " " + problem + ".",
                "Make it give a String, or the Queue or Exchange bean that it names. queue, routingKeys, type and"
                        + " retryDelays also take a list of at least one.");
    }
}
