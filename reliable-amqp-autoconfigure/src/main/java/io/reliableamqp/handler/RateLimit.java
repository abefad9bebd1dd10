package io.reliableamqp.handler;

import java.time.Duration;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** At most this many handler starts in any such period. */
public record RateLimit(int starts, Duration period) {

    private static final Pattern FORM = Pattern.compile(
            "([1-9]\\d{0,8})\\s*(?:/|per)\\s*(s|sec|seconds?|m|min|minutes?|h|hours?)", Pattern.CASE_INSENSITIVE);

    /** Null if the text is no rate. */
    public static @Nullable RateLimit parse(String text) {
        Matcher form = FORM.matcher(text.strip());
        if (!form.matches()) {
            return null;
        }
        Duration period =
                switch (Character.toLowerCase(form.group(2).charAt(0))) {
                    case 's' -> Duration.ofSeconds(1);
                    case 'm' -> Duration.ofMinutes(1);
                    default -> Duration.ofHours(1);
                };
        return new RateLimit(Integer.parseInt(form.group(1)), period);
    }
}
