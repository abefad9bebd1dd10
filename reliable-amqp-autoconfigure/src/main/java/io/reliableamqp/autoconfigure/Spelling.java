package io.reliableamqp.autoconfigure;

import java.util.Collection;
import java.util.Comparator;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.IntStream;

/** Compares names as people write them. */
final class Spelling {
    private Spelling() {}

    /** The form in which Boot's relaxed spellings of one name are equal. */
    static String uniform(String name) {
        return name.toLowerCase(Locale.ROOT).replaceAll("[^\\p{L}\\p{N}]", "");
    }

    static String nearest(String given, Collection<String> known) {
        return known.stream()
                .sorted()
                .min(Comparator.comparingInt(name -> distance(uniform(given), uniform(name))))
                .orElseThrow();
    }

    /** The known name that this is, give or take a slip of the keys. */
    static Optional<String> resembled(String given, Collection<String> known) {
        return Optional.of(nearest(given, known)).filter(name -> distance(uniform(given), uniform(name)) <= 2);
    }

    /** Levenshtein's. */
    private static int distance(String from, String to) {
        int[] row = IntStream.rangeClosed(0, to.length()).toArray();
        for (int i = 0; i < from.length(); i++) {
            int diagonal = row[0]++;
            for (int j = 0; j < to.length(); j++) {
                int replaced = diagonal + (from.charAt(i) == to.charAt(j) ? 0 : 1);
                diagonal = row[j + 1];
                row[j + 1] = Math.min(replaced, Math.min(row[j], diagonal) + 1);
            }
        }
        return row[to.length()];
    }
}
