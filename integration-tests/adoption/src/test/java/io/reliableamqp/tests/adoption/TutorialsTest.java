package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.core.ParameterizedTypeReference;

/** The six patterns that RabbitMQ's tutorials teach, as they are written on the starter. */
class TutorialsTest extends Fixture {

    private void assertGets(App app, String listener, String... texts) {
        eventually(() -> assertThat(app.bean(Heard.class).by(listener)).containsExactly(texts));
    }

    static class Heard {
        private final Map<String, List<String>> texts = new ConcurrentHashMap<>();

        List<String> by(String listener) {
            return texts.computeIfAbsent(listener, key -> new CopyOnWriteArrayList<>());
        }
    }

    static class Worker extends Texts {
        final CountDownLatch mayFinish = new CountDownLatch(1);

        @ReliableListener(queue = "${q}", prefetch = 1)
        void on(String task) throws InterruptedException {
            handle(task);
            if (task.equals("slow")) {
                mayFinish.await();
            }
        }
    }

    @Test
    void workQueueGivesTasksToWhoeverIsFree() {
        Worker busy = new Worker();
        Worker free = new Worker();
        RabbitTemplate template = start(busy).template();
        template.convertAndSend(queue, "slow");
        eventually(() -> assertThat(busy.runs).containsExactly("slow"));
        start(free);

        Wire.ids(5).forEach(task -> template.convertAndSend(queue, task));

        eventually(() -> assertThat(free.runs).isEqualTo(Wire.ids(5)));
        assertThat(busy.runs).containsExactly("slow");
        busy.mayFinish.countDown();
    }

    static class Subscribers extends Heard {
        @ReliableListener(queue = "${q}", exchange = "${x}", exchangeType = "fanout")
        void archive(String news) {
            by("archive").add(news);
        }

        /** A subscriber that wants only what happens while it runs keeps its temporary queue. */
        @RabbitListener(
                bindings =
                        @QueueBinding(
                                value = @org.springframework.amqp.rabbit.annotation.Queue,
                                exchange =
                                        @org.springframework.amqp.rabbit.annotation.Exchange(
                                                name = "${x}",
                                                type = "fanout")))
        void screen(String news) {
            by("screen").add(news);
        }
    }

    @Test
    void publishSubscribeGivesEverySubscriberACopy() {
        App app = start(Subscribers.class);

        app.template().convertAndSend(exchange, "", "news");

        assertGets(app, "archive", "news");
        assertGets(app, "screen", "news");
    }

    static class BySeverity extends Heard {
        @ReliableListener(queue = "${q}.pager", exchange = "${x}", exchangeType = "direct", routingKeys = "error")
        void pager(String line) {
            by("pager").add(line);
        }

        @ReliableListener(
                queue = "${q}.file",
                exchange = "${x}",
                exchangeType = "direct",
                routingKeys = {"info", "error"})
        void file(String line) {
            by("file").add(line);
        }
    }

    @Test
    void routingPicksQueuesByExactKeyAndReportsAKeyThatNobodyWants() {
        App app = start(BySeverity.class);

        app.template().convertAndSend(exchange, "info", "started");
        app.template().convertAndSend(exchange, "error", "failed");

        assertGets(app, "pager", "failed");
        assertGets(app, "file", "started", "failed");
        assertThatThrownBy(() -> app.template().convertAndSend(exchange, "debug", "x"))
                .isInstanceOf(UnroutableException.class);
    }

    static class ByTopic extends Heard {
        @ReliableListener(queue = "${q}.refunds", exchange = "${x}", routingKeys = "*.refunded")
        void refunds(String key) {
            by("refunds").add(key);
        }

        @ReliableListener(
                queue = "${q}.europe",
                exchange = "${x}",
                routingKeys = {"eu.#", "*.refunded"})
        void europe(String key) {
            by("europe").add(key);
        }
    }

    @Test
    void topicsPickQueuesByPatternOncePerQueue() {
        App app = start(ByTopic.class);

        Stream.of("eu.paid.late", "eu.refunded", "us.refunded")
                .forEach(key -> app.template().convertAndSend(exchange, key, key));

        assertGets(app, "refunds", "eu.refunded", "us.refunded");
        assertGets(app, "europe", "eu.paid.late", "eu.refunded", "us.refunded");
    }

    record Sum(int left, int right) {}

    record Total(int value) {}

    static class Calculator {
        @ReliableListener(queue = "${q}")
        Total add(Sum sum) {
            return new Total(sum.left() + sum.right());
        }

        @ReliableListener(queue = "${q}.square")
        CompletableFuture<Long> square(long number) {
            return CompletableFuture.supplyAsync(() -> number * number);
        }
    }

    @Test
    void remoteCallsAreAnsweredOverDirectReplyTo() {
        RabbitTemplate template = closing(
                        app("spring.rabbitmq.template.reply-timeout=90s").start(Calculator.class))
                .template();
        eventually(() -> assertThat(wire.consumers(queue) + wire.consumers(queue + ".square"))
                .isEqualTo(2));

        assertThat(template.convertSendAndReceiveAsType(
                        queue, new Sum(2, 3), new ParameterizedTypeReference<Total>() {}))
                .isEqualTo(new Total(5));
        assertThat(template.convertSendAndReceive(queue + ".square", 12L)).isEqualTo(144L);
    }

    @Test
    void confirmsComeOneByOneOrManyAtATime() {
        App app = closing(app("reliable-amqp.topology.queues[0].name=${q}").start());

        app.template().convertAndSend(queue, "0");
        assertThat(wire.depth(queue)).isOne();

        CompletableFuture.allOf(Wire.ids(500).stream()
                        .skip(1)
                        .map(id -> app.publisher().publish("", queue, id))
                        .toArray(CompletableFuture<?>[]::new))
                .join();
        assertThat(bodies(queue)).isEqualTo(Wire.ids(500));
    }
}
