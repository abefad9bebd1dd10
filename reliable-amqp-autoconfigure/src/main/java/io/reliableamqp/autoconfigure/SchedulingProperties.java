package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.schedule.ScheduledSends;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.core.env.Environment;

/**
 * The {@code reliable-amqp.scheduling.*} settings.
 *
 * @param enabled Whether sends can be delayed with SendOptions.after, SendOptions.at or x-delay. It takes ten queues.
 * @param queue The queue through which scheduled sends pass. The application's name with ".scheduled" when not set.
 */
record SchedulingProperties(
        @DefaultValue("false") boolean enabled, @Nullable String queue) {
    static final String QUEUE = "reliable-amqp.scheduling.queue";

    /** Of the listener that releases them, or null if scheduling is off. The defaults for listeners do not apply to it. */
    @Nullable
    ListenerSettings listener(Environment environment) {
        if (!enabled) {
            return null;
        }
        String application = environment.getProperty("spring.application.name", "");
        if (queue == null && application.isBlank()) {
            throw new SetupException(
                    "Scheduling is on, and its queue has no name.",
                    "Set spring.application.name, or " + QUEUE + ". Keep it for as long as messages wait.");
        }
        Queues queues = new Queues(queue != null ? queue : application + ".scheduled");
        SettingValidation.name(QUEUE, queues.work());
        queues.companions(ScheduledSends.LADDER.delays())
                .forEach(each -> SettingValidation.name("a queue named after " + QUEUE, each.getName()));
        return new ListenerSettings(
                queues.work().replace('.', '-'),
                queues,
                2,
                0,
                ScheduledSends.LADDER,
                null,
                Duration.ofMinutes(20),
                false,
                "",
                0,
                false,
                "",
                "",
                false,
                true);
    }
}
