package io.reliableamqp.listen;

import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Ticker;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;

/**
 * The ordered queues of one annotation, which the instances share out with no coordinator. Each instance subscribes to all of
 * them, so failing over is the broker's work, and order never depends on this class. One that is active on more than its
 * share subscribes anew to the rest, which puts it last in their lines.
 */
public final class QueueGroup {

    private static final Duration REVIEW_INTERVAL = Duration.ofMillis(250);

    private final Set<Supplier<ListenerEvents>> started = ConcurrentHashMap.newKeySet();
    private final Ticker reviews = new Ticker(Scheduler.daemon("group"), REVIEW_INTERVAL, this::review);
    private final InstanceCount instances;
    private final ShareRule<Supplier<ListenerEvents>> rule;

    public QueueGroup(int queues, String instancesQueue, BrokerClient broker) {
        this.instances = new InstanceCount(instancesQueue, broker);
        this.rule = new ShareRule<>(queues);
    }

    void setStarted(Supplier<ListenerEvents> listener, boolean isStarted) {
        if (isStarted) {
            started.add(listener);
            reviews.keepTicking();
        } else {
            started.remove(listener);
        }
    }

    private boolean review() {
        if (started.isEmpty()) {
            instances.leave();
            return false;
        }
        // Were it counted before it stands in every line, the queues that others give up would miss it.
        if (!instances.hasJoined()
                && isAny(ListenerStateMachine.Phase.CONSUMING)
                && !isAny(ListenerStateMachine.Phase.CONNECTING)) {
            instances.join(ListenerEvents.now());
        }
        Map<Supplier<ListenerEvents>, Long> activeSince = new HashMap<>();
        for (Supplier<ListenerEvents> listener : started) {
            Long since = listener.get().apply((machine, now) -> machine.activeSince());
            if (since != null) {
                activeSince.put(listener, since);
            }
        }
        rule.toGiveUp(activeSince, instances.count(), ListenerEvents.now())
                .forEach(listener -> listener.get().post(ListenerStateMachine::giveUpQueue));
        return true;
    }

    private boolean isAny(ListenerStateMachine.Phase phase) {
        return started.stream().anyMatch(listener -> listener.get().apply((machine, now) -> machine.phase()) == phase);
    }
}
