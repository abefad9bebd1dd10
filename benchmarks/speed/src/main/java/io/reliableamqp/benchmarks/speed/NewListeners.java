package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.BARE;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Metric.SEND;
import static io.reliableamqp.benchmarks.speed.Metric.START;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.broker.Queues;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.amqp.core.Queue;
import org.springframework.context.ApplicationContext;

/** The first start of an application with many listeners, none of whose queues exist. */
final class NewListeners {

    private static final int LISTENERS = 200;
    private static final int SENDS = 10;
    private static final List<Duration> DELAYS =
            List.of(Duration.ofSeconds(1), Duration.ofSeconds(30), Duration.ofMinutes(5));

    private NewListeners() {}

    static Row row() {
        return new Row("listeners-new", "200 listeners declare their 1,200 queues and subscribe", new Load())
                .with(OURS, NewListeners::start)
                .with(BARE, NewListeners::declare)
                .expect(Target.atMost(START, 1.5, BARE))
                .cold()
                .once();
    }

    private static List<String> workQueues(Round round) throws IOException {
        round.lab.deleteQueues();
        List<String> names = IntStream.range(0, round.scaled(LISTENERS))
                .mapToObj("bench.new.%03d"::formatted)
                .toList();
        round.lab.deleteAfterRow(allQueues(names).stream().map(Queue::getName).toList());
        return names;
    }

    private static List<Queue> allQueues(List<String> names) {
        return names.stream()
                .flatMap(name -> Stream.concat(
                        Stream.of(Queues.durable(name, "quorum", Map.of())),
                        new Queues(name).companions(DELAYS).stream()))
                .toList();
    }

    /** Most sends go to queues that do not exist yet. One that times out fails the row. */
    private static Map<Metric, Double> start(Round round) throws IOException {
        List<String> names = workQueues(round);
        // Leaves the loading of classes to the row that measures it.
        OurListeners.listen(round);
        round.stopClients();
        long began = System.nanoTime();
        ApplicationContext application = Application.withStarter(round)
                .beans(ManyListeners.class)
                .set(ManyListeners.setting(names))
                .start(round);
        long sending = System.nanoTime();
        ReliablePublisher publisher = application.getBean(ReliablePublisher.class);
        List<CompletableFuture<Void>> sends = IntStream.range(0, SENDS)
                .mapToObj(i -> publisher.publish("", names.get(i * names.size() / SENDS), round.work.payload(i, 0)))
                .toList();
        sends.forEach(Producer::await);
        long sent = System.nanoTime();
        Lab.await("Handled", round.work::count, SENDS);
        ManyListeners.awaitSubscriptions(application);
        return Map.of(START, (System.nanoTime() - began) / 1e6, SEND, (sent - sending) / 1e6);
    }

    private static Map<Metric, Double> declare(Round round) throws Exception {
        List<Queue> queues = allQueues(workQueues(round));
        long began = System.nanoTime();
        Connection connection = round.using(round.endpoint().connectionFactory().newConnection());
        Channel channel = connection.createChannel();
        for (Queue queue : queues) {
            channel.queueDeclare(queue.getName(), true, false, false, queue.getArguments());
        }
        return Map.of(START, (System.nanoTime() - began) / 1e6);
    }
}
