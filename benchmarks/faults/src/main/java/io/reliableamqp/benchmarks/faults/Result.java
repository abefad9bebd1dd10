package io.reliableamqp.benchmarks.faults;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/**
 * One row of the table.
 *
 * @param recovery seconds; infinite if it never recovered, and not a number if there was nothing to measure
 * @param longestSend seconds, or not a number
 * @param broken the promises, other than those that the counts show, that the run did not keep
 */
record Result(Audit.Counts counts, double recovery, double longestSend, List<String> notes, List<String> broken) {

    static final String HEADER = """
            | Fault | Library | Accepted | Handled | Parked | Lost | Duplicates | Recovery (s) | Longest send (s) | Notes |
            |---|---|--:|--:|--:|--:|--:|--:|--:|---|""";

    boolean passed() {
        return counts.lost() == 0 && counts.left() == 0 && !Double.isInfinite(recovery) && broken.isEmpty();
    }

    String row(String fault, Library library) {
        List<String> remarks = new ArrayList<>(notes);
        if (counts.deleted() > 0) {
            remarks.add(number(counts.deleted()) + " deleted with the queue");
        }
        if (counts.left() > 0) {
            remarks.add(number(counts.left()) + " left in the queue");
        }
        remarks.addAll(broken);
        List<String> cells = List.of(
                fault,
                library.label(),
                number(counts.accepted()),
                number(counts.handled()),
                number(counts.parked()),
                number(counts.lost()),
                number(counts.duplicates()),
                seconds(recovery),
                seconds(longestSend),
                String.join("; ", remarks));
        return "| " + String.join(" | ", cells) + " |";
    }

    static String number(int value) {
        return String.format(Locale.ROOT, "%,d", value);
    }

    private static String seconds(double value) {
        if (Double.isNaN(value)) {
            return "";
        }
        return Double.isInfinite(value) ? "none" : String.format(Locale.ROOT, "%.1f", value);
    }
}
