package io.reliableamqp.broker;

import io.reliableamqp.support.Text;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** How existing queues and exchanges differ from ours, and what follows. The broker names only the first difference. */
final class Differences {

    private static final Logger log = LoggerFactory.getLogger(Differences.class);

    /** The refusal is empty where nothing differs. */
    private final Map<Declaration, String> refusals = new ConcurrentHashMap<>();

    void record(Declaration ours, String refusal) {
        refusals.put(ours, refusal);
        log.info("Using what exists as it is: {}", Text.oneLine(refusal));
    }

    void forget(Declaration ours) {
        refusals.remove(ours);
    }

    void recordNone(Declaration ours) {
        refusals.put(ours, "");
    }

    @Nullable
    String of(Declaration ours) {
        return refusals.get(ours);
    }

    boolean hasNone(Declaration ours) {
        return "".equals(refusals.get(ours));
    }

    boolean differsIn(Declaration ours, String property) {
        return refusals.getOrDefault(ours, "").contains("arg '" + property + "'");
    }

    /** Why this binding would not do what it is meant to, or null. The broker accepts a pattern on any exchange. */
    @Nullable
    String misfit(Declaration.OfBinding binding) {
        if (Arrays.stream(binding.key().split("\\.")).noneMatch(word -> word.equals("#") || word.equals("*"))) {
            return null;
        }
        for (var entry : refusals.entrySet()) {
            if (entry.getKey() instanceof Declaration.OfExchange ours
                    && ours.name().equals(binding.exchange())
                    && differsIn(ours, "type")) {
                for (String type : new String[] {"direct", "headers"}) {
                    if (entry.getValue().endsWith("current is '" + type + "'")) {
                        return "the broker has a " + type + " exchange of that name, which matches no patterns, so the"
                                + " queue would not get its messages. Give its type and the exact routing keys or headers.";
                    }
                }
            }
        }
        return null;
    }
}
