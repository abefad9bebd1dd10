package io.reliableamqp.handler;

import static org.springframework.amqp.core.MessageProperties.BATCH_FORMAT_LENGTH_HEADER4;
import static org.springframework.amqp.core.MessageProperties.SPRING_BATCH_FORMAT;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.convert.Compression;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import java.nio.BufferUnderflowException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.support.converter.MessageConversionException;

/** A message in which {@code BatchingRabbitTemplate} has put several bodies, under the properties of the first. */
final class SenderBatch {
    /** An empty item takes four bytes in the body, and a few hundred times that once it is read. */
    private static final int MAX_ITEMS = 50_000;

    private SenderBatch() {}

    static boolean isOne(ReceivedMessage message) {
        return Headers.of(message.properties()).containsKey(SPRING_BATCH_FORMAT);
    }

    /** At least one. Each looks like a message that was sent alone and not compressed. */
    static List<ReceivedMessage> itemsOf(ReceivedMessage batch) {
        Map<String, Object> headers = new HashMap<>(Headers.of(batch.properties()));
        String format = String.valueOf(headers.remove(SPRING_BATCH_FORMAT));
        if (!format.equals(BATCH_FORMAT_LENGTH_HEADER4)) {
            throw new MessageConversionException("The batch has the format '" + Text.oneLine(format)
                    + "'. Send batches with SimpleBatchingStrategy, whose format is " + BATCH_FORMAT_LENGTH_HEADER4
                    + ".");
        }
        MessageProperties packed = new MessageProperties();
        packed.setContentEncoding(batch.properties().getContentEncoding());
        Message whole = Compression.unpack(new Message(batch.body(), packed));
        BasicProperties properties = batch.properties()
                .builder()
                .contentEncoding(whole.getMessageProperties().getContentEncoding())
                .headers(headers)
                .build();
        return bodiesOf(whole).stream()
                .map(body -> new ReceivedMessage(batch.tag(), batch.redelivered(), properties, body, batch.history()))
                .toList();
    }

    private static List<byte[]> bodiesOf(Message whole) {
        List<byte[]> bodies = new ArrayList<>();
        try {
            new SimpleBatchingStrategy(0, 0, 0).deBatch(whole, item -> {
                if (bodies.size() == MAX_ITEMS) {
                    throw new MessageConversionException(
                            "The batch has more than " + MAX_ITEMS + " items. Send smaller batches.");
                }
                bodies.add(item.getBody());
            });
        } catch (MessageConversionException tooMany) {
            throw tooMany;
        } catch (AmqpException | BufferUnderflowException e) {
            // Spring's exception holds the message, and may print its body.
            throw malformed(bodies.size());
        }
        if (bodies.isEmpty()) {
            throw malformed(0);
        }
        return bodies;
    }

    private static MessageConversionException malformed(int complete) {
        return new MessageConversionException(
                "The batch breaks off after " + complete + " items. If the body is no batch,"
                        + " its sender must leave out the header " + SPRING_BATCH_FORMAT + ".");
    }

    /** The failure, with the place of the items from {@code from} up to {@code to}, which count from zero. */
    static Failure at(int from, int to, int count, Failure failure) {
        String items = to - from == 1 ? "Item " + to : "Items " + (from + 1) + " to " + to;
        return new Failure(
                failure.reason(), items + " of " + count + " in the batch: " + failure.error(), failure.exception());
    }
}
