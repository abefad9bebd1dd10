package io.reliableamqp.autoconfigure;

import java.lang.reflect.RecordComponent;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.BeanUtils;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.NestedConfigurationProperty;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code reliable-amqp.*} settings.
 *
 * @param enabled Whether reliable-amqp is active. Switching it off while a ReliableListener is present fails start-up.
 * @param enforce What to do about the application's own unsafe queues, exchanges and listener containers.
 * @param json Whether RabbitTemplate sends Serializable objects as JSON too. Has no effect beside a MessageConverter bean.
 * @param publisher How messages are sent.
 * @param listener Defaults for every listener.
 * @param listeners Settings by listener id, which win over the annotation.
 * @param topology What is declared, and how.
 * @param scheduling Sends that arrive later.
 * @param outbox Sends that commit with the data.
 * @param jdbc The tables of the outbox and the inbox.
 */
@ConfigurationProperties(ReliableAmqpProperties.PREFIX)
record ReliableAmqpProperties(
        @DefaultValue("true") boolean enabled,
        @DefaultValue("fail") Enforce enforce,
        @DefaultValue("false") boolean json,
        @DefaultValue Publishing publisher,
        @DefaultValue ListenerDefaults listener,
        @DefaultValue Map<String, ListenerOverrides> listeners,
        @DefaultValue @NestedConfigurationProperty TopologyProperties topology,
        @DefaultValue @NestedConfigurationProperty SchedulingProperties scheduling,
        @DefaultValue @NestedConfigurationProperty OutboxProperties outbox,
        @DefaultValue @NestedConfigurationProperty JdbcProperties jdbc) {

    static final String PREFIX = "reliable-amqp";

    ListenerOverrides overridesOf(String id) {
        return listeners.entrySet().stream()
                .filter(entry -> Spelling.uniform(entry.getKey()).equals(Spelling.uniform(id)))
                .map(Map.Entry::getValue)
                .findFirst()
                .orElse(ListenerOverrides.NONE);
    }

    /** A listener's own settings, and for the rest those of the list that it is one of. */
    ListenerOverrides overridesOf(String id, String listId) {
        ListenerOverrides own = overridesOf(id);
        if (listId.isEmpty()) {
            return own;
        }
        DirectFieldAccessor first = new DirectFieldAccessor(own);
        DirectFieldAccessor second = new DirectFieldAccessor(overridesOf(listId));
        Object[] values = Arrays.stream(ListenerOverrides.class.getRecordComponents())
                .map(RecordComponent::getName)
                .map(name -> (first.getPropertyValue(name) != null ? first : second).getPropertyValue(name))
                .toArray();
        return BeanUtils.instantiateClass(BeanUtils.getResolvableConstructor(ListenerOverrides.class), values);
    }

    enum LogErrors {
        SUMMARY,
        FULL
    }

    enum Enforce {
        FAIL,
        WARN
    }

    /**
     * How messages are sent.
     *
     * @param mode Whether sends use publisher confirms or transactional channels.
     * @param timeout One deadline for waiting, connecting, writing and confirming a send.
     * @param allowUnroutable Exchanges that may have no subscriber, or be gone. An asterisk matches any text.
     * @param excludeTemplates Names of RabbitTemplate beans to leave alone.
     */
    record Publishing(
            @DefaultValue("confirm") Mode mode,
            @DefaultValue("10s") Duration timeout,
            @DefaultValue List<String> allowUnroutable,
            @DefaultValue List<String> excludeTemplates) {

        enum Mode {
            CONFIRM,
            TRANSACTION
        }

        Publishing {
            SettingValidation.timeout("reliable-amqp.publisher.timeout", timeout);
        }
    }

    /**
     * Defaults for the attributes that a listener leaves out.
     *
     * @param concurrency How many messages a listener handles at once.
     * @param prefetch How many unacknowledged messages a listener holds. Automatic when not set.
     * @param retryDelays The wait before each retry.
     * @param maxRetryDelay The longest that any retry waits, whatever the listener says. For tests and local development. No limit when not set.
     * @param maxAttempts Attempts before a message is parked. One more than there are delays when not set.
     * @param noRetryFor Exception types that park a message at once.
     * @param pauseOn Exception types that mean that a dependency is down, so that the listener waits for it.
     * @param rateLimit The most handler starts of each listener on this instance, such as 10/s. No limit when not set.
     * @param ackTimeout How long after its handler began an unsettled message has failed.
     * @param logErrors Whether a failure is logged as a summary, or in full with its throwable, whose text may quote the payload.
     * @param autoStartup Whether listeners start with the application.
     */
    record ListenerDefaults(
            @DefaultValue("1") int concurrency,
            @Nullable Integer prefetch,
            @DefaultValue({"1s", "30s", "5m"}) List<Duration> retryDelays,
            @Nullable Duration maxRetryDelay,
            @Nullable Integer maxAttempts,
            @DefaultValue List<Class<? extends Throwable>> noRetryFor,
            @DefaultValue List<Class<? extends Throwable>> pauseOn,
            @Nullable String rateLimit,
            @DefaultValue("20m") Duration ackTimeout,
            @DefaultValue("summary") LogErrors logErrors,
            @DefaultValue("true") boolean autoStartup) {

        ListenerDefaults {
            SettingValidation.positive("reliable-amqp.listener.concurrency", concurrency);
            SettingValidation.positive("reliable-amqp.listener.prefetch", prefetch);
            SettingValidation.positive("reliable-amqp.listener.max-attempts", maxAttempts);
            retryDelays.forEach(delay -> SettingValidation.delay("reliable-amqp.listener.retry-delays", delay));
            if (maxRetryDelay != null) {
                SettingValidation.delay("reliable-amqp.listener.max-retry-delay", maxRetryDelay);
            }
            SettingValidation.timeout("reliable-amqp.listener.ack-timeout", ackTimeout);
        }
    }

    /** One listener's settings. Each means what the attribute or the default of the same name means. */
    record ListenerOverrides(
            @Nullable String queue,
            @Nullable String exchange,
            @Nullable String exchangeType,
            @Nullable List<String> routingKeys,
            @Nullable Integer concurrency,
            @Nullable Integer prefetch,
            @Nullable List<Duration> retryDelays,
            @Nullable Integer maxAttempts,
            @Nullable List<Class<? extends Throwable>> noRetryFor,
            @Nullable List<Class<? extends Throwable>> pauseOn,
            @Nullable String rateLimit,
            @Nullable Boolean transactional,
            @Nullable String orderBy,
            @Nullable Integer batchSize,
            @Nullable Boolean idempotent,
            @Nullable String idempotentBy,
            @Nullable String inboxName,
            @Nullable Boolean returnExceptions,
            @Nullable String connectionFactory,
            @Nullable String converter,
            @Nullable Duration ackTimeout,
            @Nullable Boolean autoStartup) {

        static final ListenerOverrides NONE = new ListenerOverrides(
                null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null, null,
                null, null, null, null, null);
    }
}
