package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.Banner;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.StandardEnvironment;
import org.springframework.core.env.SystemEnvironmentPropertySource;

class SettingsTest extends Fixture {

    @TempDir
    Path folder;

    static class Overridden extends Texts {
        @ReliableListener(id = "order-events", queue = "${q}", exchange = "${x}", retryDelays = "1h", maxAttempts = 9)
        void on(String text) {
            handle(text);
        }
    }

    private App startWithFile(String name, String content, Object listener) throws IOException {
        return closing(app("spring.config.additional-location="
                        + Files.writeString(folder.resolve(name), content).toUri())
                .start(listener));
    }

    private ConfigurableApplicationContext startWithVariables(String variables, Class<?>... listeners) {
        Map<String, Object> map = variables
                .lines()
                .map(line -> line.split("="))
                .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
        StandardEnvironment environment = new StandardEnvironment();
        String name = StandardEnvironment.SYSTEM_ENVIRONMENT_PROPERTY_SOURCE_NAME;
        environment.getPropertySources().replace(name, new SystemEnvironmentPropertySource(name, map));
        return closing(new SpringApplicationBuilder(App.AutoConfigured.class)
                .sources(listeners)
                .environment(environment)
                .bannerMode(Banner.Mode.OFF)
                .properties(NODE.properties())
                .run("--q=" + queue, "--x=" + exchange));
    }

    /** Every spelling below says the same. */
    private void assertDeclaredAndOverridden(ConfigurableApplicationContext app) {
        app.getBean(RabbitTemplate.class).convertAndSend(exchange, "order.placed", "bad");

        assertThat(Wire.header(wire.take(dlq), "reliable-attempts")).isEqualTo("3");
        assertThat(bodies(queue + ".audit")).containsExactly("bad");
        // The broker refuses a declaration that differs from what it has.
        wire.queue(queue, "x-delivery-limit", Integer.MAX_VALUE);
        wire.queue(
                queue + ".audit",
                "x-delivery-limit",
                Integer.MAX_VALUE,
                "x-max-length",
                100_000,
                "x-single-active-consumer",
                true);
        wire.call(channel -> channel.exchangeDeclare(exchange, "direct", true));
        assertThat(List.of(queue + ".retry.50ms", queue + ".retry.70ms")).allMatch(this::exists);
    }

    @Test
    void yamlDeclaresAndOverrides() throws IOException {
        assertDeclaredAndOverridden(
                startWithFile("more.yaml", """
                reliable-amqp:
                  listeners:
                    order-events: {retry-delays: [50ms, 70ms], maxAttempts: 3, routing-keys: order.placed}
                  topology:
                    exchanges: [{name: "${x}", type: Direct}]
                    queues:
                      - name: ${q}.audit
                        arguments: {x-max-length: 100000, x-single-active-consumer: yes}
                        bindings: [{exchange: "${x}", routing-key: order.placed}]
                """, Overridden.class).context());
    }

    @Test
    void propertiesDeclareAndOverride() throws IOException {
        assertDeclaredAndOverridden(
                startWithFile("more.properties", """
                reliable-amqp.listeners.order-events.retry-delays=50ms, 70ms
                reliable-amqp.listeners.order-events.max_attempts=3
                reliable-amqp.listeners.order-events.routing-keys[0]=order.placed
                reliable-amqp.topology.exchanges[0].name=${x}
                reliable-amqp.topology.exchanges[0].type=direct
                reliable-amqp.topology.queues[0].name=${q}.audit
                reliable-amqp.topology.queues[0].arguments.x-max-length=100000\s
                reliable-amqp.topology.queues[0].arguments[xSingleActiveConsumer]=TRUE
                reliable-amqp.topology.queues[0].bindings[0].exchange=${x}
                reliable-amqp.topology.queues[0].bindings[0].routingKey=order.placed
                """, Overridden.class).context());
    }

    @ParameterizedTest
    @ValueSource(strings = {"_", ""})
    void environmentVariablesDeclareAndOverrideWithDashesAsUnderscoresOrLeftOut(String dash) {
        assertDeclaredAndOverridden(startWithVariables("""
                RELIABLE-AMQP_LISTENERS_ORDER-EVENTS_RETRY-DELAYS=50ms,70ms
                RELIABLE-AMQP_LISTENERS_ORDER-EVENTS_MAX-ATTEMPTS=3
                RELIABLE-AMQP_LISTENERS_ORDER-EVENTS_ROUTING-KEYS_0_=order.placed
                RELIABLE-AMQP_TOPOLOGY_EXCHANGES_0_NAME=${x}
                RELIABLE-AMQP_TOPOLOGY_EXCHANGES_0_TYPE=DIRECT
                RELIABLE-AMQP_TOPOLOGY_QUEUES_0_NAME=${q}.audit
                RELIABLE-AMQP_TOPOLOGY_QUEUES_0_ARGUMENTS_X-MAX-LENGTH=100000
                RELIABLE-AMQP_TOPOLOGY_QUEUES_0_ARGUMENTS_X-SINGLE-ACTIVE-CONSUMER=true
                RELIABLE-AMQP_TOPOLOGY_QUEUES_0_BINDINGS_0_EXCHANGE=${x}
                RELIABLE-AMQP_TOPOLOGY_QUEUES_0_BINDINGS_0_ROUTING-KEY=order.placed
                RELIABLE-AMQP_DEMO_SERVICE_PORT=8080
                """.replace("-", dash), Overridden.class));
    }

    @Test
    void aMisspelledVariableStopsTheStartAndNamesTheNearest() {
        assertThatThrownBy(() -> startWithVariables("RELIABLE_AMQP_PUBLISHER_TIMOUT=5s"))
                .hasStackTraceContaining(
                        "Unknown setting 'RELIABLE_AMQP_PUBLISHER_TIMOUT'. Did you mean 'reliable-amqp.publisher.timeout'?");
    }

    @Test
    void maxRetryDelayShortensEveryWaitAndKeepsTheAttempts() {
        App app = closing(app("reliable-amqp.listener.max-retry-delay=10ms").start(Overridden.class));

        app.template().convertAndSend(queue, "bad");

        assertThat(Wire.header(wire.take(dlq), "reliable-attempts")).isEqualTo("9");
    }

    @Test
    void theQueueTypeSettingChangesOnlyTheWorkQueue() {
        closing(app("reliable-amqp.topology.queue-type=classic").start(OnQueue.class));
        eventually(() -> assertThat(wire.consumers(queue)).isOne());

        classic(queue, Map.of("x-queue-type", "classic"));
        wire.queue(dlq, "x-delivery-limit", Integer.MAX_VALUE);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
            reliable-amqp.publisher.timout=5s                  | Did you mean 'reliable-amqp.publisher.timeout'?
            reliable.amqp.enforce=warn                         | Did you mean 'reliable-amqp.enforce'?
            reliable-amqp.outbox=true                          | Did you mean 'reliable-amqp.outbox.
            reliable-amqp.listeners.order.events.prefetch=5    | Did you mean 'reliable-amqp.listeners.order-events.prefetch'?
            reliable-amqp.topology.queues[0].bindngs[0].exchange=a | Did you mean 'reliable-amqp.topology.queues[0].bindings[0].exchange'?
            reliable-amqp.listeners.order-evnts.prefetch=5     | Did you mean 'order-events'?
            reliable-amqp.publisher.exclude-templates=rabitTemplate | Did you mean 'rabbitTemplate'?
            reliable-amqp.publisher.timeout=10                 | '10ms' for reliable-amqp.publisher.timeout
            reliable-amqp.listener.concurrency=0               | '0' for reliable-amqp.listener.concurrency
            reliable-amqp.listeners.order-events.retry-delays=-1s | '-1s' for retry-delays of listener 'order-events'
            reliable-amqp.listeners.order-events.exchange-type=topik | Use topic, direct
            reliable-amqp.topology.queues[0].arguments.x-expires=1 | reliable-amqp.topology.queues[].name
            """)
    void anUnknownOrImpossibleSettingStopsTheStart(String setting, String explanation) {
        assertThat(refusal(app(setting), Overridden.class)).contains(explanation);
    }

    @Test
    void anArgumentThatTheBrokerWouldIgnoreStopsTheStart() {
        assertThat(refusal(app(
                        "reliable-amqp.topology.queues[0].name=a",
                        "reliable-amqp.topology.queues[0].arguments.max-length=1")))
                .contains("Did you mean 'x-max-length'?");
    }

    @Test
    void aNameWithALineBreakStopsTheStart() {
        assertThat(refusal(app("q=orders\nmore"), Overridden.class)).contains("'orders?more'", "line break");
    }
}
