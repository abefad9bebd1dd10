package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.EXPERT;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.SpringListeners.SIMPLE;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;

/** Consume, send, acknowledge, one message at a time. No contender acknowledges before the broker has what it sent. */
final class ForwardRows {

    private static final String CONFIRMED = "expert Spring, confirms";
    private static final String[] BATCHES = {
        SIMPLE + "batch-size=250", SIMPLE + "prefetch=1000", SIMPLE + "receive-timeout=20ms"
    };

    private ForwardRows() {}

    static List<Row> all() {
        Load load = new Load().messages(20_000).output(Round.OUTPUT);
        return List.of(
                row("forward", "A handler publishes each message to another queue", load, 1000)
                        .quick(),
                row("forward-distant", "The same with a 2 ms round trip", load.distant(), 200));
    }

    private static Row row(String name, String description, Load load, int oneByOne) {
        return new Row(name, description, load)
                .with(OURS, Plays.draining(OurListeners.of(Publishing.class)))
                .with(
                        PLAIN,
                        load.messages(oneByOne),
                        Plays.draining(round -> Producers.confirming(round)
                                .beans(SpringListeners.Replying.class)
                                .start(round)))
                .with(EXPERT, Plays.draining(ListenRows.transacted(BATCHES)))
                .with(
                        CONFIRMED,
                        Plays.draining(round -> Producers.confirming(round)
                                .beans(ConfirmedBatches.class)
                                .set(BATCHES)
                                .set(SIMPLE + "consumer-batch-enabled=true")
                                .start(round)))
                .expect(atLeast(8, PLAIN), atLeast(1.1, EXPERT), atLeast(1.1, CONFIRMED));
    }

    record Publishing(Work work, ReliablePublisher publisher) {
        @ReliableListener(queue = Round.QUEUE)
        @SuppressWarnings("FutureReturnValueIgnored") // The ack waits for it.
        void on(byte[] body) {
            work.handle(body);
            publisher.publish("", Round.OUTPUT, body);
        }
    }

    /** Sends a batch on one channel, and then waits for its confirms. */
    record ConfirmedBatches(Work work, RabbitTemplate template) {
        ConfirmedBatches {
            template.setUsePublisherConnection(true);
        }

        @RabbitListener(queues = Round.QUEUE)
        void on(List<byte[]> bodies) {
            template.invoke(operations -> {
                List<Future<?>> confirms = new ArrayList<>();
                for (byte[] body : bodies) {
                    work.handle(body);
                    confirms.add(Producers.sendCorrelated(template, new Round.Route("", Round.OUTPUT), body));
                }
                confirms.forEach(Producer::await);
                return true;
            });
        }
    }
}
