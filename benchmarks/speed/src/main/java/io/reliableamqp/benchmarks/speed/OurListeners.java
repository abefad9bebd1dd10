package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.messaging.handler.annotation.SendTo;

/** Listeners as a user of the starter writes them. */
final class OurListeners {

    private OurListeners() {}

    static Plays.Listening of(Class<?> listener, String... settings) {
        return round -> application(round).beans(listener).set(settings).start(round);
    }

    static void listen(Round round) {
        application(round).beans(round.load.json ? Json.class : Bytes.class).start(round);
    }

    static Application application(Round round) {
        round.lab.deleteAfterRow(companions(round));
        return Application.withStarter(round).set("reliable-amqp.listener.concurrency=" + round.load.concurrency);
    }

    static List<String> companions(Round round) {
        return round.queues.stream()
                .flatMap(queue -> Stream.of(".retry.1s", ".retry.30s", ".retry.5m", ".suspect", ".dlq")
                        .map(queue::concat))
                .toList();
    }

    record Bytes(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        void on(byte[] body) {
            work.handle(body);
        }
    }

    record Json(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        void on(Order order) {
            work.handle(order);
        }
    }

    record Manual(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        void on(byte[] body, Acknowledgment acknowledgment) {
            work.handle(body);
            acknowledgment.ack();
        }
    }

    record Ordered(Work work) {
        @ReliableListener(queue = Round.QUEUE, orderBy = "headers['key']")
        void on(byte[] body) {
            work.handle(body);
        }
    }

    record Batch(Work work) {
        @ReliableListener(queue = Round.QUEUE, batchSize = 100)
        void on(List<byte[]> bodies) {
            bodies.forEach(work::handle);
        }
    }

    record Asynchronous(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        CompletableFuture<Void> on(byte[] body) {
            return work.handleLater(body);
        }
    }

    record Parking(Work work) {
        @ReliableListener(queue = Round.QUEUE, maxAttempts = 1)
        void on(byte[] body) {
            work.handle(body);
        }
    }

    record Replying(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        @SendTo("/" + Round.OUTPUT)
        byte[] on(byte[] body) {
            work.handle(body);
            return body;
        }
    }

    record Transactional(Work work, RabbitTemplate template) {
        @ReliableListener(queue = Round.QUEUE, transactional = true)
        void on(byte[] body) {
            work.handle(body);
            template.convertAndSend(Round.OUTPUT, body);
        }
    }

    record Idempotent(Work work) {
        @ReliableListener(queue = Round.QUEUE, idempotent = true)
        void on(byte[] body) {
            work.handle(body);
        }
    }
}
