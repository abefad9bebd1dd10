package io.reliableamqp.tests.recipes;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import io.reliableamqp.tests.support.Wire;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.modulith.events.Externalized;
import org.springframework.modulith.events.IncompleteEventPublications;
import org.springframework.transaction.annotation.Transactional;

@Tag("slow")
class ModulithTest extends OnBroker {

    @Externalized("shop::order.completed")
    record OrderCompleted(String id) {}

    static class Checkout {
        @Autowired
        ApplicationEventPublisher events;

        @Transactional
        void complete(Order order) {
            events.publishEvent(new OrderCompleted(order.id()));
        }
    }

    /** Modulith externalizes only the events of the application's own packages. */
    @AutoConfigurationPackage
    static class Application {}

    @Test
    void anEventStaysInTheRegistryUntilAQueueHasIt() {
        App app = closing(App.on(node())
                .with(
                        "spring.config.import=classpath:modulith.yaml",
                        "spring.autoconfigure.exclude=${without-jpa}",
                        "spring.main.web-application-type=none")
                .start(Application.class, Checkout.class));
        JdbcTemplate database = app.bean(JdbcTemplate.class);
        String count = "select count(*) from event_publication where status = ?";

        app.bean(Checkout.class).complete(new Order("42"));
        eventually(() -> assertThat(database.queryForObject(count, Integer.class, "FAILED"))
                .isOne());

        wire.bind(wire.queue("completed"), "shop", "order.completed");
        app.bean(IncompleteEventPublications.class).resubmitIncompletePublications(publication -> true);

        assertThat(Wire.text(wire.take("completed"))).isEqualTo("{\"id\":\"42\"}");
        eventually(() -> assertThat(database.queryForObject(count, Integer.class, "COMPLETED"))
                .isOne());
    }
}
