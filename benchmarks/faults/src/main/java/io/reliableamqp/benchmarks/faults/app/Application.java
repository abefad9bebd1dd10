package io.reliableamqp.benchmarks.faults.app;

import java.nio.file.Path;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;

/**
 * A Spring Boot application around one part, whose class {@code spring.main.sources} names. The setting {@code name} names its
 * exchange and its queue.
 */
@EnableAutoConfiguration
public final class Application {

    public static final String ROUTING_KEY = "work";

    private Application() {}

    public static void main(String[] arguments) {
        SpringApplication.run(Application.class, arguments)
                .getBean(Ledger.class)
                .increment(Ledger.Total.STARTS);
    }

    @Bean
    static Ledger ledger(@Value("${ledger}") String file) {
        return new Ledger(Path.of(file));
    }

    @Bean
    @ConditionalOnProperty("instance")
    static PauseSwitch pauseSwitch() {
        return new PauseSwitch();
    }

    @Bean
    @ConditionalOnBooleanProperty(name = "reliable-amqp.enabled", havingValue = false)
    static Declarables plainTopology(@Value("${name}") String name) {
        Queue deadLetters = QueueBuilder.durable(name + ".dlq").quorum().build();
        Queue work = QueueBuilder.durable(name)
                .quorum()
                .deadLetterExchange("")
                .deadLetterRoutingKey(deadLetters.getName())
                .build();
        TopicExchange exchange = new TopicExchange(name);
        return new Declarables(
                work,
                deadLetters,
                exchange,
                BindingBuilder.bind(work).to(exchange).with(ROUTING_KEY));
    }
}
