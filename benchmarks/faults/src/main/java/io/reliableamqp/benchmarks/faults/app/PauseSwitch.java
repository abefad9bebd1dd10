package io.reliableamqp.benchmarks.faults.app;

import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.context.ApplicationListener;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.Lifecycle;

/** Pauses this instance's listener while the ledger names the instance, and counts each switch there. */
final class PauseSwitch implements ApplicationListener<ApplicationReadyEvent> {

    @Override
    public void onApplicationEvent(ApplicationReadyEvent event) {
        Thread thread = new Thread(() -> follow(event.getApplicationContext()), "pause-switch");
        thread.setDaemon(true);
        thread.start();
    }

    private static void follow(ConfigurableApplicationContext context) {
        Ledger ledger = context.getBean(Ledger.class);
        int instance = context.getEnvironment().getRequiredProperty("instance", Integer.class);
        Lifecycle listener = Objects.requireNonNull(
                context.getBean(RabbitListenerEndpointRegistry.class).getListenerContainer("work"));
        boolean paused = false;
        while (context.isActive()) {
            if (paused != (ledger.get(Total.PAUSED_INSTANCE) == instance)) {
                paused = !paused;
                if (paused) {
                    listener.stop();
                } else {
                    listener.start();
                }
                ledger.increment(Total.PAUSE_SWITCHES);
            }
            LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
        }
    }
}
