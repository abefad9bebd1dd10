package io.reliableamqp.handler;

import java.util.List;

/** A binding key of a topic exchange, in which {@code *} stands for one word and {@code #} for any number. */
record TopicPattern(List<String> words) {

    static TopicPattern of(String text) {
        return new TopicPattern(wordsOf(text));
    }

    /** To the broker an empty key has no word. */
    static List<String> wordsOf(String key) {
        return key.isEmpty() ? List.of() : List.of(key.split("\\.", -1));
    }

    boolean matches(List<String> key) {
        return meets(0, key, 0, false);
    }

    /** Whether some key matches both. */
    boolean overlaps(TopicPattern other) {
        return meets(0, other.words, 0, true);
    }

    private boolean meets(int i, List<String> other, int j, boolean otherIsPattern) {
        boolean more = i < words.size();
        boolean otherMore = j < other.size();
        if ((more && words.get(i).equals("#"))
                || (otherIsPattern && otherMore && other.get(j).equals("#"))) {
            // The # either ends here, or takes the other side's next word.
            return (more && meets(i + 1, other, j, otherIsPattern))
                    || (otherMore && meets(i, other, j + 1, otherIsPattern));
        }
        if (!more || !otherMore) {
            return more == otherMore;
        }
        boolean same = words.get(i).equals(other.get(j))
                || words.get(i).equals("*")
                || (otherIsPattern && other.get(j).equals("*"));
        return same && meets(i + 1, other, j + 1, otherIsPattern);
    }
}
