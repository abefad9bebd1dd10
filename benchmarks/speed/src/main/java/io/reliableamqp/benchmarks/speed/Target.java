package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Metric.RATE;

import java.util.Locale;
import java.util.Optional;

/** What is expected of one contender's median, as a rule beside another's in the same run. */
record Target(Metric metric, String subject, Kind kind, double bound, String rival) {

    enum Kind {
        RATIO_AT_LEAST,
        RATIO_AT_MOST,
        EXCESS_UNDER,
        UNDER
    }

    static final Target LEVEL_WITH_EXPERT = atLeast(0.95, Contender.EXPERT);
    static final Target LEVEL_WITH_BARE = atLeast(0.9, Contender.BARE);

    static Target atLeast(double ratio, String rival) {
        return new Target(RATE, OURS, Kind.RATIO_AT_LEAST, ratio, rival);
    }

    static Target atMost(Metric metric, double ratio, String rival) {
        return new Target(metric, OURS, Kind.RATIO_AT_MOST, ratio, rival);
    }

    static Target exceedsByUnder(Metric metric, double excess, String rival) {
        return new Target(metric, OURS, Kind.EXCESS_UNDER, excess, rival);
    }

    static Target under(Metric metric, double limit) {
        return new Target(metric, OURS, Kind.UNDER, limit, OURS);
    }

    Target of(String other) {
        return new Target(metric, other, kind, bound, rival);
    }

    record Verdict(String text, boolean met) {}

    /** Empty if one of the two did not play. */
    Optional<Verdict> judge(Result result) {
        if (!result.rounds().containsKey(subject) || !result.rounds().containsKey(rival)) {
            return Optional.empty();
        }
        double own = result.median(subject, metric);
        double other = result.median(rival, metric);
        String what = (subject.equals(OURS) ? "" : subject + ": ") + (metric == RATE ? "" : metric.label + " ");
        String ratio = String.format(Locale.ROOT, "%s%.2fx %s", what, own / other, rival);
        String excess = what + (own < other ? "" : "+") + metric.format(own - other) + " on " + rival;
        return Optional.of(
                switch (kind) {
                    case RATIO_AT_LEAST -> new Verdict(ratio + " (at least " + bound + ")", own >= bound * other);
                    case RATIO_AT_MOST -> new Verdict(ratio + " (at most " + bound + ")", own <= bound * other);
                    case EXCESS_UNDER ->
                        new Verdict(excess + " (under " + metric.format(bound) + ")", own - other < bound);
                    case UNDER ->
                        new Verdict(what + metric.format(own) + " (under " + metric.format(bound) + ")", own < bound);
                });
    }
}
