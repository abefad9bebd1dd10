package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.AmqpEndpoint;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import io.reliableamqp.tests.support.Wire;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;
import org.springframework.amqp.core.Message;

/** A test with a queue of its own, and an application that has only the optional parts that the test asks for. */
abstract class Scenario extends OnBroker {

    /** By their names in Boot 4 and then in Boot 3. Each Boot ignores the other's. */
    enum Part {
        SECURITY(
                "security.autoconfigure.SecurityAutoConfiguration",
                "security.autoconfigure.UserDetailsServiceAutoConfiguration",
                "security.autoconfigure.web.servlet.ServletWebSecurityAutoConfiguration",
                "security.autoconfigure.web.servlet.SecurityFilterAutoConfiguration",
                "security.autoconfigure.actuate.web.servlet.ManagementWebSecurityAutoConfiguration",
                "security.autoconfigure.ReactiveUserDetailsServiceAutoConfiguration",
                "security.autoconfigure.web.reactive.ReactiveWebSecurityAutoConfiguration",
                "security.autoconfigure.actuate.web.reactive.ReactiveManagementWebSecurityAutoConfiguration",
                "autoconfigure.security.servlet.SecurityAutoConfiguration",
                "autoconfigure.security.servlet.UserDetailsServiceAutoConfiguration",
                "autoconfigure.security.servlet.SecurityFilterAutoConfiguration",
                "actuate.autoconfigure.security.servlet.ManagementWebSecurityAutoConfiguration",
                "autoconfigure.security.reactive.ReactiveUserDetailsServiceAutoConfiguration",
                "autoconfigure.security.reactive.ReactiveSecurityAutoConfiguration",
                "actuate.autoconfigure.security.reactive.ReactiveManagementWebSecurityAutoConfiguration"),
        /** Without it, WebFlux runs on Netty. */
        REACTIVE_TOMCAT("tomcat.autoconfigure.reactive.TomcatReactiveWebServerAutoConfiguration"),
        DATABASE("jdbc.autoconfigure.DataSourceAutoConfiguration", "autoconfigure.jdbc.DataSourceAutoConfiguration"),
        TRACING(
                "micrometer.tracing.brave.autoconfigure.BraveAutoConfiguration",
                "actuate.autoconfigure.tracing.BraveAutoConfiguration");

        @SuppressWarnings("ImmutableEnumChecker")
        private final List<String> configurations;

        Part(String... configurations) {
            this.configurations = List.of(configurations);
        }

        static String only(Part... wanted) {
            return "spring.autoconfigure.exclude="
                    + String.join(
                            ",",
                            Stream.of(values())
                                    .filter(part -> !List.of(wanted).contains(part))
                                    .flatMap(part -> part.configurations.stream())
                                    .map(name -> "org.springframework.boot." + name)
                                    .toList());
        }
    }

    static final String[] WEB = {
        "spring.main.web-application-type=servlet",
        "server.address=127.0.0.1",
        "server.port=0",
        "server.shutdown=immediate",
        "management.endpoint.health.probes.enabled=true",
        "management.endpoints.web.exposure.include=*"
    };

    static final String[] EVERYTHING_ALLOWED = {
        "management.endpoint.reliableamqp.access=unrestricted",
        "management.endpoint.reliableamqp.show-payloads=true",
        "management.endpoint.reliableamqp.show-headers=true",
        "management.endpoint.reliableamqp.show-errors=true"
    };

    static final String PAUSED = "reliable-amqp.listener.auto-startup=false";
    static final Instant NOON = Instant.parse("2026-03-01T12:00:00Z");

    /** Fails a body that starts with "state" or "argument", until it is repaired. */
    static class Worker {
        final Queue<Message> handled = new ConcurrentLinkedQueue<>();
        volatile boolean repaired;

        @ReliableListener(id = "work", queue = "${q}")
        void on(String body, Message message) {
            if (!repaired && body.startsWith("state")) {
                throw new IllegalStateException("cannot do " + body);
            }
            if (!repaired && body.startsWith("argument")) {
                throw new IllegalArgumentException("cannot do " + body);
            }
            handled.add(message);
        }

        List<String> ids() {
            return handled.stream()
                    .map(each -> each.getMessageProperties().getMessageId())
                    .toList();
        }
    }

    final String queue = Wire.unique("q");
    final String dlq = queue + ".dlq";
    final Worker worker = new Worker();

    App.Builder app(Part... parts) {
        return app(node(), parts);
    }

    App.Builder app(AmqpEndpoint broker, Part... parts) {
        return App.on(broker)
                .with(
                        "q=" + queue,
                        // The sample's settings are on the class path.
                        "spring.config.name=none",
                        "spring.main.web-application-type=none",
                        "reliable-amqp.listener.retry-delays=100ms",
                        Part.only(parts));
    }

    void awaitDepth(String name, int depth) {
        eventually(() -> assertThat(wire.depth(name)).isEqualTo(depth));
    }

    /** Parks the messages prefix0, prefix1 and so on, which failed a second apart from noon, and returns their ids. */
    List<String> park(String prefix, int count, String exception) {
        int before = wire.depth(dlq);
        List<String> ids = Wire.ids(count).stream().map(id -> prefix + id).toList();
        wire.call(channel -> {
            for (int i = 0; i < count; i++) {
                Map<String, Object> headers = Map.of(
                        "reliable-queue",
                        queue,
                        "reliable-routing-key",
                        "key." + prefix,
                        "reliable-reason",
                        "exhausted",
                        "reliable-exception",
                        exception,
                        "reliable-failed-at",
                        NOON.plusSeconds(i).toString());
                channel.basicPublish(
                        "",
                        dlq,
                        Wire.withId(ids.get(i)).headers(headers).build(),
                        ids.get(i).getBytes(UTF_8));
            }
            awaitDepth(dlq, before + count);
            return ids;
        });
        return ids;
    }
}
