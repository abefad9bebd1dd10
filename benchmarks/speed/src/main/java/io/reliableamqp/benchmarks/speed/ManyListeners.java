package io.reliableamqp.benchmarks.speed;

import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import javax.tools.ToolProvider;
import org.springframework.util.Assert;
import org.springframework.util.function.ThrowingFunction;
import org.springframework.util.function.ThrowingSupplier;

/** An application with a listener on each of the round's queues. Its source is written and compiled here. */
final class ManyListeners {

    private static final Map<List<String>, Class<?>> compiled = new ConcurrentHashMap<>();

    private ManyListeners() {}

    static void listen(Round round) {
        Class<?> listeners = compiled.computeIfAbsent(
                round.queues, ThrowingFunction.of(queues -> compile(queues, round.lab.options.out())));
        OurListeners.application(round).beans(listeners).start(round);
        // An application does not wait long for its queues to be declared.
        Lab.await(
                "Subscribed",
                () -> round.queues.stream()
                        .filter(queue ->
                                ThrowingSupplier.of(() -> round.lab.channel().consumerCount(queue))
                                                .get()
                                        > 0)
                        .count(),
                round.queues.size());
    }

    private static Class<?> compile(List<String> queues, Path folder) throws IOException, IllegalAccessException {
        String name = "Listeners" + queues.size();
        Path source = Files.writeString(folder.resolve(name + ".java"), """
                package %s;
                record %s(Work work) {
                    %s
                    void on(byte[] body) {
                        work.handle(body);
                    }
                }
                """.formatted(
                        Work.class.getPackageName(),
                        name,
                        queues.stream()
                                .map("@io.reliableamqp.ReliableListener(queue = \"%s\")"::formatted)
                                .collect(joining())));
        Assert.state(
                ToolProvider.getSystemJavaCompiler().run(null, null, null, "-proc:none", source.toString()) == 0,
                "Cannot compile " + source);
        return MethodHandles.lookup().defineClass(Files.readAllBytes(folder.resolve(name + ".class")));
    }
}
