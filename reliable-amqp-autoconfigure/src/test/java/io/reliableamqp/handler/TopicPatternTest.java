package io.reliableamqp.handler;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class TopicPatternTest {

    /** Every text of up to that many words, each with a dot before it. */
    private static List<String> upTo(int length, String... words) {
        List<String> all = new ArrayList<>(List.of(""));
        if (length > 0) {
            for (String shorter : upTo(length - 1, words)) {
                for (String word : words) {
                    all.add(shorter + "." + word);
                }
            }
        }
        return all;
    }

    private static String plain(String dotted) {
        return dotted.replaceFirst("\\.", "");
    }

    @Test
    void everyShortPatternMatchesAndOverlapsAsItsRegularExpressionDoes() {
        Map<TopicPattern, Set<String>> taken = new HashMap<>();
        for (String text : upTo(3, "a", "b", "*", "#")) {
            TopicPattern pattern = TopicPattern.of(plain(text));
            Pattern oracle = Pattern.compile(
                    text.replace(".*", "[.][^.]").replace(".#", "([.][^.])*").replaceAll("\\.([ab])", "[.]$1"));
            Set<String> keys = new HashSet<>();
            // In a key, # is a word like any other.
            for (String key : upTo(4, "a", "b", "#")) {
                boolean expected = oracle.matcher(key).matches();
                assertThat(pattern.matches(TopicPattern.wordsOf(plain(key))))
                        .as("%s on %s", text, key)
                        .isEqualTo(expected);
                if (expected) {
                    keys.add(key);
                }
            }
            taken.put(pattern, keys);
        }

        taken.forEach((one, keys) -> taken.forEach((other, others) -> assertThat(one.overlaps(other))
                .as("%s and %s", one, other)
                .isEqualTo(!Collections.disjoint(keys, others))));
    }
}
