package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.util.Collection;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ClassUtils;

/** Stands around one of Jackson's deserializers, and refuses what that would misread in silence. */
sealed interface ValueCheck permits ExactEnum, ExactObject, ExactScalar {

    <E extends Exception> @Nullable Object read(JsonInput<E> input) throws E;

    /** For any type but an enum. Jackson makes an inner class only with a deserializer that it recognizes. */
    static boolean isNeeded(Class<?> type, Object deserializer, @Nullable Collection<Object> fields) {
        return fields == null ? ExactScalar.checks(type, deserializer) : !ClassUtils.isInnerClass(type);
    }

    /** The last argument says whether the class has a delegating creator. */
    static ValueCheck of(
            Class<?> type, JsonFormat.Value format, @Nullable Collection<Object> fields, boolean delegating) {
        // To Jackson 2, java.sql.Time is a class with fields.
        if (fields != null && !ExactScalar.covers(type)) {
            return new ExactObject(new FieldNames(fields), delegating);
        }
        return type.isEnum() ? new ExactEnum(type, format.getShape().isNumeric()) : new ExactScalar(type, format);
    }
}
