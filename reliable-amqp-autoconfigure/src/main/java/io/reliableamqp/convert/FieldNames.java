package io.reliableamqp.convert;

import java.util.Collection;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The names of a class's JSON fields, found also by another spelling. */
final class FieldNames {
    private final Map<String, String> bySpelling = new HashMap<>();

    FieldNames(@Nullable Collection<Object> names) {
        if (names != null) {
            names.forEach(name -> bySpelling.put(letters(name.toString()), name.toString()));
            names.forEach(name -> bySpelling.put(name.toString(), name.toString()));
        }
    }

    /** The field that has this name, but for case, hyphens and underscores. */
    @Nullable
    String like(String name) {
        String exact = bySpelling.get(name);
        return exact != null ? exact : bySpelling.get(letters(name));
    }

    boolean isEmpty() {
        return bySpelling.isEmpty();
    }

    /** A leading underscore marks another field, such as MongoDB's {@code _id}. */
    private static String letters(String name) {
        return name.startsWith("_")
                ? name
                : name.replace("_", "").replace("-", "").toLowerCase(Locale.ROOT);
    }
}
