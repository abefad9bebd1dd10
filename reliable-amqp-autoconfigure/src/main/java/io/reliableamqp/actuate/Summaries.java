package io.reliableamqp.actuate;

import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.DeadLetters.Summary;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The latest summaries, so that a request can name exactly what was shown. A name is the summary's, then perhaps
 * {@code .cause}, then perhaps {@code ~position}. The fingerprints stay here: they are many, and they would
 * confirm a guess at a hidden payload.
 */
final class Summaries {

    private static final Pattern NAME = Pattern.compile("([^.~]+)(?:[.](\\d{1,9}))?(?:~(\\d{1,9}))?");
    private static final int MAX_SUMMARIES = 200;
    private static final int MAX_MESSAGES = 1_000_000;

    private record Key(String listener, String name) {}

    /** The least recently used first. */
    private final Map<Key, Summary> summaries = new LinkedHashMap<>(16, 0.75f, true);

    synchronized String add(String listener, Summary summary) {
        long messages = summary.count()
                + summaries.values().stream().mapToLong(Summary::count).sum();
        Iterator<Summary> oldest = summaries.values().iterator();
        while (oldest.hasNext() && (summaries.size() >= MAX_SUMMARIES || messages > MAX_MESSAGES)) {
            messages -= oldest.next().count();
            oldest.remove();
        }
        String name = UUID.randomUUID().toString();
        summaries.put(new Key(listener, name), summary);
        return name;
    }

    synchronized Selection selection(String listener, String name) {
        Matcher parts = NAME.matcher(name);
        Summary summary = parts.matches() ? summaries.get(new Key(listener, parts.group(1))) : null;
        int cause = summary == null || parts.group(2) == null ? -1 : Integer.parseInt(parts.group(2));
        if (summary == null || cause >= summary.causes().size()) {
            throw new IllegalArgumentException("This instance does not know that list: it is old, or another instance"
                    + " made it. Load the list again, at one instance's own address.");
        }
        Selection all =
                cause < 0 ? summary.selection() : summary.causes().get(cause).selection();
        return parts.group(3) == null ? all : all.page(Integer.parseInt(parts.group(3)), 1);
    }

    static String nameOfCause(String summary, int cause) {
        return summary + "." + cause;
    }

    static String nameOfMessage(String list, int position) {
        return list.contains("~") ? list : list + "~" + position;
    }
}
