package io.reliableamqp.deadletter;

import io.reliableamqp.support.Text;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;

/** A stack trace of limited size in which every cause keeps its beginning, and the root cause above all. */
final class StackText {

    private static final Pattern BEFORE_CAUSE = Pattern.compile("\\R(?=Caused by: )");
    private static final int MAX_CAUSES = 12;

    private StackText() {}

    static String of(Throwable exception, int bytes) {
        StringWriter printed = new StringWriter();
        exception.printStackTrace(new PrintWriter(printed));
        List<String> causes = new ArrayList<>(List.of(BEFORE_CAUSE.split(printed.toString(), -1)));
        if (causes.size() > MAX_CAUSES) {
            List<String> middle = causes.subList(MAX_CAUSES / 2, causes.size() - MAX_CAUSES / 2);
            String note = Text.CUT + " " + middle.size() + " more causes";
            middle.clear();
            middle.add(note);
        }
        // From the root upwards, since the outermost is the longest and can use what the others leave.
        int room = bytes;
        for (int i = causes.size() - 1; i >= 0; i--) {
            causes.set(i, Text.shorten(causes.get(i), room / (i + 1) - 1));
            room -= Text.byteLength(causes.get(i)) + 1;
        }
        return String.join("\n", causes);
    }
}
