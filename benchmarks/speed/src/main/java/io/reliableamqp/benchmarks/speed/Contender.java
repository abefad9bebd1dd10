package io.reliableamqp.benchmarks.speed;

import java.util.Map;

/** One way to carry a row's load. */
record Contender(String name, Load load, Play play) {

    static final String OURS = "reliable-amqp";
    static final String PLAIN = "plain Spring";
    static final String EXPERT = "expert Spring";
    static final String STREAM = "Cloud Stream";
    static final String BARE = "bare client";

    /** Plays one round, checks its counts, and returns what it measured. */
    interface Play {
        Map<Metric, Double> in(Round round) throws Exception;
    }
}
