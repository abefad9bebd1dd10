package io.reliableamqp.send;

import io.reliableamqp.SendInterceptor;
import java.util.BitSet;
import java.util.Collection;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Correlation;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.core.PriorityOrdered;

/** The application's {@link SendInterceptor}s. It is each template's first post-processor. */
public final class SendInterceptors implements MessagePostProcessor, PriorityOrdered {

    private final Supplier<List<SendInterceptor>> beans;

    @SuppressWarnings("ThreadLocalUsage") // One per application context, like its interceptors.
    private final ThreadLocal<BitSet> running = ThreadLocal.withInitial(BitSet::new);

    @SuppressWarnings("ThreadLocalUsage")
    private final ThreadLocal<@Nullable Message> intercepted = new ThreadLocal<>();

    /** @param beans not asked before the first send, because an interceptor may need a template */
    public SendInterceptors(Supplier<List<SendInterceptor>> beans) {
        this.beans = beans;
    }

    void apply(String exchange, String routingKey, Message message) {
        List<SendInterceptor> all = beans.get();
        for (int i = 0; i < all.size(); i++) {
            BitSet onThisThread = running.get();
            // One that sends would otherwise call itself for ever.
            if (!onThisThread.get(i)) {
                onThisThread.set(i);
                try {
                    all.get(i).intercept(exchange, routingKey, message);
                } finally {
                    onThisThread.clear(i);
                }
            }
        }
    }

    /** Applies them before the template has the message, since it would wrap their exception and try them again. */
    <T extends @Nullable Object> T before(String exchange, String routingKey, Message message, Supplier<T> send) {
        if (beans.get().isEmpty()) {
            return send.get();
        }
        apply(exchange, routingKey, message);
        Message outer = intercepted.get();
        intercepted.set(message);
        try {
            return send.get();
        } finally {
            intercepted.set(outer);
        }
    }

    void addTo(RabbitTemplate template) {
        Collection<MessagePostProcessor> present = template.getBeforePublishPostProcessors();
        if (present == null || !present.contains(this)) {
            template.addBeforePublishPostProcessors(this);
        }
    }

    /** For what a template sends past its proxy, or on a channel that it was given. */
    @Override
    @SuppressWarnings("ReferenceEquality")
    public Message postProcessMessage(
            Message message, @Nullable Correlation correlation, String exchange, String routingKey) {
        if (!beans.get().isEmpty() && message != intercepted.get()) {
            apply(exchange, routingKey, message);
        }
        return message;
    }

    /** A template calls only the method that has the destination. */
    @Override
    public Message postProcessMessage(Message message) {
        return message;
    }

    @Override
    public int getOrder() {
        return HIGHEST_PRECEDENCE;
    }
}
