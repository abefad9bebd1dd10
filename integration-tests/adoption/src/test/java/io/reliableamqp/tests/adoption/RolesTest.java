package io.reliableamqp.tests.adoption;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import org.junit.jupiter.api.Test;
import org.springframework.context.annotation.Profile;

/** One set of settings for application contexts that have different listeners. */
class RolesTest extends Fixture {
    @Profile("worker")
    static class Worker {
        @ReliableListener(queue = "${q}.us", id = "invoices-us")
        @ReliableListener(queue = "roles.reminders")
        void on(String text) {}
    }

    static class Everywhere {
        @ReliableListener(queue = "${q}", id = "invoices-eu")
        void on(String text) {}
    }

    @Test
    void theSettingsOfAListenerOrTemplateThatThisRoleLacksDoNotStopTheStart() {
        App.Builder web = app(
                "reliable-amqp.listeners.invoices-us.concurrency=2",
                "reliable-amqp.listeners.roles-reminders.concurrency=2",
                "reliable-amqp.publisher.exclude-templates=workerMetrics");

        declared(closing(web.start(Worker.class, Everywhere.class)));

        assertThat(exists(queue)).isTrue();
        assertThat(exists(queue + ".us")).isFalse();
    }

    @Test
    void aMisspeltIdIsCaughtEvenWhereItsListenerIsOff() {
        assertThat(refusal(app("reliable-amqp.listeners.roles-remnders.concurrency=2"), Worker.class))
                .contains("Did you mean 'roles-reminders'?");
    }
}
