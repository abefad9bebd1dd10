package io.reliableamqp.send;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.PublishException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.ReturnedMessage;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.connection.PendingConfirm;
import org.springframework.amqp.rabbit.connection.PublisherCallbackChannel;
import org.springframework.amqp.rabbit.core.CorrelationDataPostProcessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;

/** Gives a send's final outcome to the application's callbacks as Spring would: the return first, then the confirm. */
record TemplateCallbacks(RabbitTemplate template, @Nullable CorrelationData correlation) {

    private static final Logger log = LoggerFactory.getLogger(TemplateCallbacks.class);
    private static final String NO_ROUTE = "NO_ROUTE";
    private static final TemplateField RETURNS_CALLBACK = TemplateField.named("returnsCallback");
    private static final TemplateField CORRELATOR = TemplateField.named("correlationDataPostProcessor");

    static TemplateCallbacks of(RabbitTemplate template, Message message, @Nullable CorrelationData given) {
        return new TemplateCallbacks(
                template,
                CORRELATOR.of(template) instanceof CorrelationDataPostProcessor correlator
                        ? correlator.postProcess(message, given)
                        : given);
    }

    void ended(OutboundMessage message, boolean returned, @Nullable PublishException failure) {
        if (returned) {
            guarded(() -> returned(message));
        }
        // As on the wire, an unroutable message is returned and then acknowledged.
        confirm(failure instanceof UnroutableException ? null : failure);
    }

    private void returned(OutboundMessage message) {
        Map<String, Object> headers = new HashMap<>(Headers.of(message.properties()));
        if (correlation != null) {
            headers.put(PublisherCallbackChannel.RETURNED_MESSAGE_CORRELATION_KEY, correlation.getId());
        }
        BasicProperties properties =
                message.properties().builder().headers(headers).build();
        ReturnedMessage returned = new ReturnedMessage(
                new Message(
                        message.body(),
                        new DefaultMessagePropertiesConverter()
                                .toMessageProperties(properties, null, template.getEncoding())),
                AMQP.NO_ROUTE,
                NO_ROUTE,
                message.exchange(),
                message.routingKey());
        if (correlation != null) {
            correlation.setReturned(returned);
        }
        // The template's own handleReturn warns of each return that has no callback.
        if (RETURNS_CALLBACK.of(template) instanceof RabbitTemplate.ReturnsCallback callback) {
            callback.returnedMessage(returned);
        }
    }

    void confirm(@Nullable PublishException failure) {
        String cause = failure == null ? null : failure.getMessage();
        if (correlation != null) {
            correlation.getFuture().complete(new CorrelationData.Confirm(failure == null, cause));
        }
        if (template.isConfirmListener()) {
            PendingConfirm confirm = new PendingConfirm(correlation, System.currentTimeMillis());
            if (cause != null) {
                confirm.setCause(cause);
            }
            guarded(() -> template.handleConfirm(confirm, failure == null));
        }
    }

    private static void guarded(Runnable callback) {
        try {
            callback.run();
        } catch (RuntimeException e) {
            log.error("A callback of a RabbitTemplate failed; the send's outcome stands", e);
        }
    }
}
