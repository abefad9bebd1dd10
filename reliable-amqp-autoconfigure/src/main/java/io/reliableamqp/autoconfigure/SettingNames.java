package io.reliableamqp.autoconfigure;

import java.lang.reflect.RecordComponent;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.springframework.boot.context.properties.bind.DataObjectPropertyName;
import org.springframework.core.ResolvableType;

/** The names that settings can have, read from the records that hold them. */
final class SettingNames {

    static final ResolvableType ROOT = ResolvableType.forClass(ReliableAmqpProperties.class);

    private SettingNames() {}

    /** The settings directly inside a group; none for any other type. */
    static Map<String, ResolvableType> inside(ResolvableType type) {
        Map<String, ResolvableType> known = new LinkedHashMap<>();
        Class<?> raw = type.toClass();
        for (RecordComponent component : raw.isRecord() ? raw.getRecordComponents() : new RecordComponent[0]) {
            known.put(
                    DataObjectPropertyName.toDashedForm(component.getName()),
                    ResolvableType.forType(component.getGenericType()));
        }
        return known;
    }

    /** The right key that is nearest to what follows the prefix, however its words are separated. */
    static String nearest(String afterPrefix) {
        List<String> words = Arrays.stream(afterPrefix.toLowerCase(Locale.ROOT).split("[^\\p{L}\\p{N}]+"))
                .filter(word -> !word.isEmpty())
                .toList();
        List<String> all = readings(words, ROOT).distinct().toList();
        List<String> completions = all.stream()
                .filter(key -> Spelling.uniform(key).startsWith(Spelling.uniform(afterPrefix)))
                .toList();
        return ReliableAmqpProperties.PREFIX + Spelling.nearest(afterPrefix, completions.isEmpty() ? all : completions);
    }

    /** Every key below this type, with ids, indexes and argument names taken from the words in every possible way. */
    private static Stream<String> readings(List<String> words, ResolvableType type) {
        Class<?> raw = type.toClass();
        if (raw == Map.class && type.resolveGeneric(1) == Object.class) {
            return Stream.of("[" + (words.isEmpty() ? "<name>" : String.join("-", words)) + "]");
        }
        if (raw == Map.class) {
            return splits(words, (id, rest) -> below("." + (id.isEmpty() ? "<id>" : id), rest, type.getGeneric(1)));
        }
        if (raw == List.class && !words.isEmpty() && words.get(0).matches("\\d+")) {
            return below("[" + words.get(0) + "]", words.subList(1, words.size()), type.getGeneric());
        }
        if (raw == List.class && type.getGeneric().toClass().isRecord()) {
            return below("[0]", words, type.getGeneric());
        }
        return !raw.isRecord()
                ? Stream.of("")
                : inside(type).entrySet().stream()
                        .flatMap(each -> splits(
                                        words, (name, rest) -> below("." + each.getKey(), rest, each.getValue()))
                                .distinct());
    }

    private static Stream<String> below(String element, List<String> words, ResolvableType type) {
        return readings(words, type).map(rest -> element + rest);
    }

    private static Stream<String> splits(List<String> words, BiFunction<String, List<String>, Stream<String>> read) {
        return IntStream.rangeClosed(Math.min(1, words.size()), words.size())
                .boxed()
                .flatMap(at -> read.apply(String.join("-", words.subList(0, at)), words.subList(at, words.size())));
    }
}
